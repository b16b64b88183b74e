// Runs in the browser: the board, or the rows that a search finds, as they change.
import { connect } from "foldwork/client";
import { fromEvent, startWith, switchMap } from "rxjs";
import { board } from "./board.js";

const client = connect({ url: `${location.origin}/foldwork`, token: location.hash.slice(1) });
const [input, list, problem] = ["input", "ul", "p"].map((tag) => document.querySelector(tag));

function rowsOf(view, words) {
  const rows = view.projection(board);
  return /[\p{L}\p{N}]/u.test(words) ? rows.search(words) : rows.list();
}

const itemOf = ({ row: { id, name, cents, status } }) =>
  Object.assign(document.createElement("li"), {
    textContent: `${id}: ${name}, ${cents}, ${status}`,
  });

fromEvent(input, "input")
  .pipe(
    startWith(null),
    switchMap(() => {
      const words = input.value;
      return client.watch((view) => rowsOf(view, words));
    }),
  )
  .subscribe({
    next: ({ rows }) => list.replaceChildren(...rows.map(itemOf)),
    error: (error) => problem.replaceChildren(error.message),
  });
