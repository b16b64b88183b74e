import type { Mailbox } from "@foldwork/engine";
import type { JSX } from "preact";
import { oneOf } from "../address.ts";
import { Act, jsonOf, payloadField, reasonField } from "../parts/action.tsx";
import { Chips } from "../parts/filters.tsx";
import { Link, Open } from "../parts/links.tsx";
import { detailOf, Split } from "../parts/panel.tsx";
import { Table } from "../parts/table.tsx";
import { Badge, errorView, Facts, Held, jsonView, Time } from "../parts/values.tsx";
import { type PageContext, paged, pageSize } from "../scene.ts";

export async function mailboxes(context: PageContext): Promise<JSX.Element> {
  const chosen = oneOf(["waiting", "parked"], context.address.status) ?? "all";
  const filter = { waiting: chosen === "waiting", parked: chosen === "parked" };
  const [found, detail] = await Promise.all([
    context.view.mailboxes.list({ ...filter, after: context.address.after, limit: pageSize }),
    detailOf(context, mailbox),
  ]);
  return (
    <Split detail={detail}>
      <Chips
        name="status"
        chosen={chosen}
        values={{ all: undefined, waiting: undefined, parked: undefined }}
      />
      <Table
        of={found}
        cursor="after"
        keyOf={({ target }) => target}
        none="There are no mailboxes here."
        columns={{
          Mailbox: ({ target, lastError }) => [
            <Open page="mailboxes" id={target} />,
            errorView(lastError),
          ],
          Status: (mailbox) => <Badge of={stateOf(mailbox)} />,
          Waiting: ({ pending }) => pending?.count ?? 0,
          Changed: ({ updatedAt }) => <Time of={updatedAt} brief />,
        }}
      />
    </Split>
  );
}

function stateOf({ parked, lease, pending, processing }: Mailbox): string {
  if (parked) return "parked";
  if (lease) return "in_progress";
  return pending || processing ? "pending" : "idle";
}

async function mailbox(
  { view, address }: PageContext,
  target: string,
): Promise<JSX.Element | undefined> {
  const mailbox = await view.mailboxes.get(target);
  if (!mailbox) return undefined;
  const signals = await view.mailboxes.signals(target, paged(address, "signals"));
  const { lease, retryAt } = mailbox;
  return (
    <>
      <Badge of={stateOf(mailbox)} />
      <h2>{target}</h2>
      <div class="actions">
        <Act
          label="Signal"
          operation="mailboxes.signal"
          on={target}
          fields={[{ ...reasonField, required: true }, payloadField]}
          run={async ({ mailboxes }, { reason = "", payload }) =>
            mailboxes.signal(target, { reason, payload: jsonOf(payload) })
          }
        />
        {mailbox.parked && (
          <Act
            label="Requeue"
            operation="mailboxes.requeue"
            on={target}
            run={({ mailboxes }) => mailboxes.requeue(target)}
          />
        )}
      </div>
      <Facts
        of={{
          Error: errorView(mailbox.lastError),
          Waiting: mailbox.pending?.count ?? 0,
          Handling: mailbox.processing?.count,
          Lease: lease && <Held lease={lease} />,
          "Next try": retryAt && <Time of={retryAt} />,
          Log: <Link to={{ page: "log", stream: `mailbox/${target}` }}>Its events</Link>,
        }}
      />
      <h3>Signals</h3>
      <Table
        of={signals}
        cursor="after.signals"
        columns={{
          Signal: ({ reason, payload }) => [reason, jsonView(payload)],
          Sent: ({ at }) => <Time of={at} brief />,
        }}
      />
    </>
  );
}
