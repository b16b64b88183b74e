import type { ConsumerStatus } from "@foldwork/engine";
import type { JSX } from "preact";
import { Open } from "../parts/links.tsx";
import { detailOf, Split } from "../parts/panel.tsx";
import { Progress } from "../parts/progress.tsx";
import { Table } from "../parts/table.tsx";
import { Badge, errorView } from "../parts/values.tsx";
import type { PageContext } from "../scene.ts";
import type { ScopedStatus } from "../server.ts";
import { count } from "../words.ts";

export function ownConsumers({ consumers, realm, namespace }: ScopedStatus): ConsumerStatus[] {
  return consumers.filter((one) => one.realm === realm && one.namespace === namespace);
}

export async function consumers(context: PageContext): Promise<JSX.Element> {
  if (context.isPast)
    return <p class="notice">Consumers have no past. Go back to live to see them.</p>;
  // An admin gets each fault in full from `consumers.list`. The status route hides the details from
  // callers who see only a part of the store.
  const { rows } =
    context.caller.role === "admin"
      ? await context.server.client.consumers.list()
      : { rows: ownConsumers(context.status) };
  const detail = await detailOf(context, async (_, id) => {
    const found = rows.find(({ name }) => name === id);
    return found && consumer(found);
  });
  return (
    <Split detail={detail}>
      <Table
        of={{ rows }}
        keyOf={({ name }) => name}
        none="There are no consumers."
        columns={{
          Consumer: ({ name, fault }) => [
            <Open page="consumers" id={name} />,
            errorView(fault?.message),
          ],
          Status: (consumer) => <Badge of={stateOf(consumer)} />,
          Behind: ({ lag }) => count(lag),
        }}
      />
    </Split>
  );
}

const stateOf = ({ fault, holder }: ConsumerStatus): string =>
  fault ? "stopped" : holder ? "running" : "idle";

function consumer(consumer: ConsumerStatus): JSX.Element {
  const { name, fault, holder } = consumer;
  return (
    <>
      <Badge of={stateOf(consumer)} />
      <h2>{name}</h2>
      <Progress of={consumer} own={{ Process: holder }} />
      {fault && (
        <p class="none">Fix the cause and start it again. It goes on from its checkpoint.</p>
      )}
    </>
  );
}
