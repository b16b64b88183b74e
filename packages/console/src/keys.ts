import { useLayoutEffect } from "preact/hooks";

/** Registers keyboard shortcuts, which work everywhere except in a form field, or while a dialog or a menu is open. */
export function useKeys(keys: Readonly<Record<string, () => unknown>>): void {
  useLayoutEffect(() => {
    const press = (event: KeyboardEvent): void => {
      const { target, key, ctrlKey, metaKey, altKey } = event;
      const isTyping =
        target instanceof Element && target.closest("input:not([type=range]), select");
      if (event.defaultPrevented || document.querySelector("dialog[open], .menu[open]")) return;
      if (isTyping || ctrlKey || metaKey || altKey || !Object.hasOwn(keys, key)) return;
      event.preventDefault();
      keys[key]?.();
    };
    addEventListener("keydown", press);
    return () => removeEventListener("keydown", press);
  });
}
