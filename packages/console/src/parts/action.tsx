// A button that runs an operation, after a dialog that says what will happen.
import type { Client } from "@foldwork/client";
import type { Json } from "@foldwork/engine";
import { hasRight, operations } from "@foldwork/engine/catalogue";
import { createContext, type JSX } from "preact";
import { useContext, useLayoutEffect, useRef, useState } from "preact/hooks";
import { useScene } from "../scene.ts";
import { serverOf } from "../server.ts";
import { counted } from "../words.ts";

interface Field {
  readonly name: string;
  readonly label: string;
  readonly required?: boolean;
  readonly options?: readonly string[];
  readonly value?: string;
}

type Answers = Readonly<Record<string, string | undefined>>;

interface Props {
  readonly label: string;
  /**
   * The operation's name. The button is shown only to callers with the right that the operation
   * requires.
   */
  readonly operation: string;
  /** Describes the action's target. With `count`, this is the singular noun for the targets. */
  readonly on: string;
  /** Who holds the item, for an operation that only its holder or an admin may use. */
  readonly holder?: string;
  readonly fields?: readonly Field[];
  count?(client: Client): Promise<number>;
  run(client: Client, answers: Answers): Promise<unknown>;
}

export type Action = Props & { readonly client: Client };

export const AskContext = createContext<(action: Action) => void>(() => {});

export function Act(props: Props): JSX.Element | null {
  const { caller, isPast, address } = useScene();
  const ask = useContext(AskContext);
  const right = operations.find(({ name }) => name === props.operation)?.right ?? "admin";
  const holds = right !== "hold" || caller.role === "admin" || props.holder === caller.name;
  if (isPast || !hasRight(caller.role, right) || !holds) return null;
  return (
    <button
      type="button"
      class="act"
      onClick={() => ask({ ...props, client: serverOf(address).client })}
    >
      {props.label}
    </button>
  );
}

export const reasonField: Field = { name: "reason", label: "Reason" };
export const payloadField: Field = { name: "payload", label: "Payload, as JSON" };

export function jsonOf(text: string | undefined): Json | undefined {
  try {
    return text === undefined ? undefined : JSON.parse(text);
  } catch {
    throw new Error('That is not JSON. Text needs its quotes, as in "paid".');
  }
}

interface DialogProps {
  readonly action: Action;
  onClose(): void;
  onDone(): void;
}

export function ActionDialog({ action, onClose, onDone }: DialogProps): JSX.Element {
  const { client, label, on, fields = [] } = action;
  const dialog = useRef<HTMLDialogElement>(null);
  const [matches, setMatches] = useState<number>();
  const [affected, setAffected] = useState<number>();
  const [isBusy, setBusy] = useState(false);
  const [errorMessage, setErrorMessage] = useState<string>();
  const fail = (error: Error): void => setErrorMessage(error.message);
  useLayoutEffect(() => {
    dialog.current?.showModal();
    action.count?.(client).then(setMatches, fail);
  }, []);

  async function submit(form: HTMLFormElement): Promise<void> {
    const given = [...new FormData(form)].map(([name, value]) => [name, value || undefined]);
    setBusy(true);
    const result = await action.run(client, Object.fromEntries(given));
    onDone();
    // Show the actual count: the matches may have changed since they were counted, and some may not
    // be retryable.
    if (action.count) return setAffected((result as { count: number }).count);
    dialog.current?.close();
    // The button that had the focus may be about to disappear.
    document.querySelector<HTMLElement>(".panel")?.focus({ preventScroll: true });
  }
  const before = matches === undefined ? "Counting…" : `This applies to ${counted(matches, on)}.`;
  const many =
    affected === undefined
      ? before
      : `Done for ${counted(affected, on)}; the count beforehand was ${matches}.`;
  return (
    <dialog ref={dialog} onClose={onClose} aria-labelledby="action">
      <form
        onSubmit={(event) => {
          event.preventDefault();
          void submit(event.currentTarget)
            .catch(fail)
            .finally(() => setBusy(false));
        }}
      >
        <h2 id="action">{label}</h2>
        <p class="subject" role="status">
          {action.count ? many : on}
        </p>
        {affected === undefined &&
          fields.map(({ name, label, required, options, value }) => (
            <label key={name} for={name}>
              {label}
              {options ? (
                <select id={name} name={name}>
                  {options.map((option) => (
                    <option>{option}</option>
                  ))}
                </select>
              ) : (
                <input
                  id={name}
                  name={name}
                  required={required}
                  defaultValue={value}
                  autocomplete="off"
                />
              )}
            </label>
          ))}
        {errorMessage && (
          <p class="bad" role="alert">
            {errorMessage}
          </p>
        )}
        <div class="actions">
          {affected === undefined && (
            <button type="submit" class="primary" disabled={isBusy || (action.count && !matches)}>
              {label}
            </button>
          )}
          <button type="button" onClick={() => dialog.current?.close()}>
            {affected === undefined ? "Go back" : "Close"}
          </button>
        </div>
      </form>
    </dialog>
  );
}
