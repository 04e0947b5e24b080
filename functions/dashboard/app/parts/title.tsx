import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";

interface Props {
  title: string;
  /** The links that lead here. */
  trail?: ComponentChildren;
  badge?: ComponentChildren;
  detail?: ComponentChildren;
  /** The page's actions. */
  children?: ComponentChildren;
}

/** A new page takes the focus here, so the keyboard and a screen reader go on from its top. */
export function PageTitle({ title, trail, badge, detail, children }: Props): VNode {
  const heading = useRef<HTMLHeadingElement>(null);
  useLayoutEffect(() => {
    document.title = `${title} · Refloat`;
    heading.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [title]);
  return (
    <div class="page-title">
      <div>
        {trail && (
          <nav class="trail" aria-label="Breadcrumb">
            {trail}
          </nav>
        )}
        <div class="row">
          <h1 ref={heading} tabIndex={-1}>
            {title}
          </h1>
          {badge}
        </div>
        {detail && <p class="muted">{detail}</p>}
      </div>
      <div class="row">{children}</div>
    </div>
  );
}
