import type { VNode } from "preact";

export const PAGE = 50;

/** For a list that the server gives a page at a time. */
export function Pager({
  offset,
  total,
  onOffset,
}: {
  offset: number;
  total: number;
  onOffset(offset: number): void;
}): VNode | null {
  if (offset === 0 && total <= PAGE) return null;
  const lastOffset = Math.max(0, Math.ceil(total / PAGE) - 1) * PAGE;
  return (
    <nav class="row end" aria-label="Pages">
      <span class="muted" role="status">
        {offset < total && `${offset + 1} to ${Math.min(offset + PAGE, total)} of `}
        {total.toLocaleString("en")}
      </span>
      <button
        type="button"
        class="button"
        disabled={offset === 0}
        onClick={() => onOffset(Math.min(lastOffset, offset - PAGE))}
      >
        Previous
      </button>
      <button type="button" class="button" disabled={offset + PAGE >= total} onClick={() => onOffset(offset + PAGE)}>
        Next
      </button>
    </nav>
  );
}
