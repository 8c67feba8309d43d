//! A guard's steps, as they are typed.

use std::str::FromStr;

use crate::{InvalidShare, Share};

/// The steps of a [`Guard`](super::Guard), read from a text such as `shadow,1,25%,100%`.
#[derive(Clone, Debug, PartialEq)]
pub struct Steps {
    /// Whether the first is a shadow.
    pub shadow: bool,
    /// The others.
    pub shares: Vec<Share>,
}

/// Text that is not [`Steps`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each sentence documents its variant")]
pub enum InvalidSteps {
    #[error("a shadow can only be the first step")]
    LateShadow,
    #[error("a shadow shows no errors, so a real step must follow it, as in shadow,1")]
    OnlyShadow,
    #[error(transparent)]
    Share(#[from] InvalidShare),
}

impl FromStr for Steps {
    type Err = InvalidSteps;

    fn from_str(text: &str) -> Result<Self, InvalidSteps> {
        let is_shadow = |step: &&str| step.trim().eq_ignore_ascii_case("shadow");
        let mut steps = text.split([',', '，']).peekable();
        let shadow = steps.next_if(is_shadow).is_some();
        let shares = steps.map(|step| match is_shadow(&step) {
            true => Err(InvalidSteps::LateShadow),
            false => Ok(step.parse()?),
        });
        let shares: Vec<_> = shares.collect::<Result<_, _>>()?;
        if shares.is_empty() { Err(InvalidSteps::OnlyShadow) } else { Ok(Self { shadow, shares }) }
    }
}
