// Making elements. Strings become text nodes, never markup.

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

export function byId(id) {
  return document.getElementById(id);
}

export function button(className, action, ...children) {
  const made = element("button", className, ...children);
  made.type = "button";
  made.addEventListener("click", action);
  return made;
}

export function swatch(colour) {
  const made = element("span", "swatch");
  made.style.background = colour;
  return made;
}

export function theme(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

/** Scrolls to `target` and takes the keyboard's focus along. */
export function bringUp(target, focused = target) {
  target.scrollIntoView({ block: "nearest" });
  focused.focus({ preventScroll: true });
}

/** Replaces the children. If the focus was among them, it goes to the new one with the same `data-key`. */
export function refill(parent, children) {
  const key = parent.contains(document.activeElement) ? document.activeElement.dataset.key : undefined;
  parent.replaceChildren(...children);
  if (key !== undefined) parent.querySelector(`[data-key="${key}"]`)?.focus({ preventScroll: true });
}
