// The browser's storage, which may be full or turned off.

/** @typedef {"localStorage" | "sessionStorage"} Area */

/** @param {Area} area @param {string} key */
export function recall(area, key) {
  try {
    return window[area].getItem(key);
  } catch {
    return null;
  }
}

/** @param {Area} area @param {string} key @param {string | null} value */
export function remember(area, key, value) {
  try {
    // An old value must not outlive a new one that does not fit.
    window[area].removeItem(key);
    if (value !== null) window[area].setItem(key, value);
  } catch {
    // The page still has the value, until it is reloaded.
  }
}

/** The values of the keys that start so. @param {Area} area @param {string} prefix */
export function recallAll(area, prefix) {
  try {
    const entries = Object.entries(window[area]).filter(([key]) => key.startsWith(prefix));
    return entries.map(([, value]) => String(value));
  } catch {
    return [];
  }
}
