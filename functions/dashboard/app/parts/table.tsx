import type { ComponentChildren, VNode } from "preact";
import { useState } from "preact/hooks";

export interface Column<Item> {
  title: string;
  cell(item: Item): ComponentChildren;
  /** Takes what room is left, and on a phone a line of its own. */
  wide?: boolean;
}

interface Props<Item> {
  label: string;
  columns: Column<Item>[];
  items: readonly Item[];
  keyOf(item: Item): string;
  /** How many rows are drawn at first. */
  page?: number;
  /** Shown in its place while there are no items. */
  children?: ComponentChildren;
}

const PAGE = 50;

/** Draws a page of rows at a time, which keeps a long list quick. On a phone each row becomes a card. */
export function Table<Item>({ label, columns, items, keyOf, page = PAGE, children }: Props<Item>): VNode {
  const [shown, setShown] = useState(page);
  if (items.length === 0 && children) return <>{children}</>;
  return (
    <div class="card flush">
      <table aria-label={label}>
        <thead>
          <tr>
            {columns.map(({ title }) => (
              <th key={title} scope="col">
                {title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {items.slice(0, shown).map((item) => (
            <tr key={keyOf(item)}>
              {columns.map(({ title, cell, wide }) => (
                <td key={title} data-title={title} class={wide ? "wide" : undefined}>
                  {cell(item)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {items.length > shown && (
        <div class="more">
          <span class="muted">
            {shown} of {items.length.toLocaleString("en")}
          </span>
          <button type="button" class="button" onClick={() => setShown(shown + 4 * page)}>
            Show more
          </button>
        </div>
      )}
    </div>
  );
}

/** A row's first cell: its name, as a link if it has a page, with a line of detail. */
export function Name({ name, href, children }: { name: string; href?: string; children: ComponentChildren }): VNode {
  const Tag = href ? "a" : "span";
  return (
    <>
      <Tag class="name" href={href}>
        {name}
      </Tag>
      <small>{children}</small>
    </>
  );
}
