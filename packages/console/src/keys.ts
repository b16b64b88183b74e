import { useLayoutEffect } from "preact/hooks";

/** Keys that work anywhere but in a field or a dialog. */
export function useKeys(keys: Readonly<Record<string, () => unknown>>): void {
  useLayoutEffect(() => {
    const press = (event: KeyboardEvent): void => {
      const { target, key, ctrlKey, metaKey, altKey } = event;
      const isTyping =
        target instanceof Element && target.closest("input:not([type=range]), select, dialog");
      if (isTyping || ctrlKey || metaKey || altKey || !Object.hasOwn(keys, key)) return;
      event.preventDefault();
      keys[key]?.();
    };
    addEventListener("keydown", press);
    return () => removeEventListener("keydown", press);
  });
}
