import type { ButtonHTMLAttributes, VNode } from "preact";

const RING = "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18Z";

const PATHS = {
  check: "m5 12.5 4.5 4.5L19 7.5",
  cross: "m6.5 6.5 11 11m0-11-11 11",
  warning: "M12 4 2.5 20h19L12 4Zm0 6v4.5m0 2.7v.1",
  critical: `${RING}m0 4.5V13m0 3.4v.1`,
  info: `${RING}m0 8v5.5m0-9v.1`,
  dash: "M7 12h10",
  busy: "M12 3a9 9 0 1 1-9 9",
  clock: `${RING}m0 4v5l3.5 2`,
  search: "M10.5 4a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13Zm4.8 11.3L20 20",
  sun: "M12 8a4 4 0 1 0 0 8 4 4 0 0 0 0-8Zm0-5.5v2m0 15v2M2.5 12h2m15 0h2M5.3 5.3l1.4 1.4m10.6 10.6 1.4 1.4m0-13.4-1.4 1.4M6.7 17.3l-1.4 1.4",
  moon: "M20 14.5A8.5 8.5 0 0 1 9.5 4 8.5 8.5 0 1 0 20 14.5Z",
  plus: "M12 6v12M6 12h12",
  minus: "M6 12h12",
  rewind: "M4 12a8 8 0 1 0 2.6-5.9L4 8.5M4 4v4.5h4.5",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }): VNode {
  return (
    <svg class={`icon icon-${name}`} viewBox="0 0 24 24" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}

/** A button that shows only an icon. */
export function IconButton({ icon, label, ...rest }: { icon: IconName; label: string } & ButtonHTMLAttributes): VNode {
  return (
    <button type="button" aria-label={label} title={label} {...rest}>
      <Icon name={icon} />
    </button>
  );
}
