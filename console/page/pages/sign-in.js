import { t } from "../language/index.js";
import { login, signIn } from "../state/api.js";
import { field, form, hint, input, row, submit } from "../ui/controls.js";
import { h, takeFocus } from "../ui/dom.js";
import { card } from "../ui/parts.js";

let typed = "";

export function signInPage() {
  const send = () => {
    signIn(typed.trim());
    typed = "";
  };
  const props = {
    type: "password",
    name: "token",
    required: true,
    pattern: "[ -~]+",
    onmount: takeFocus,
  };
  const below = login.token
    ? h("span.error", { role: "alert" }, t("That is not the token."))
    : hint(t("It is in the address that the console printed, unless the console was given one."));
  const token = field(
    t("Token"),
    input(typed, (value) => (typed = value), props),
    below,
  );
  return [card(null, form(send, token, row(submit(t("Sign in")))))];
}
