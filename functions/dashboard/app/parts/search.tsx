import type { VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { VERBATIM } from "./field.tsx";
import { Icon } from "./icon.tsx";

interface Props {
  label: string;
  placeholder: string;
  value: string;
  onValue(value: string): void;
  onEnter?(): void;
}

/** A page's one search box. The `/` key focuses it. */
export function Search({ label, placeholder, value, onValue, onEnter }: Props): VNode {
  const input = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => {
    const onKey = (event: KeyboardEvent): void => {
      if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target instanceof HTMLInputElement) return;
      event.preventDefault();
      input.current?.focus();
    };
    addEventListener("keydown", onKey);
    return () => removeEventListener("keydown", onKey);
  }, []);
  return (
    <div class="search">
      <Icon name="search" />
      <input
        {...VERBATIM}
        ref={input}
        type="search"
        aria-label={label}
        aria-keyshortcuts="/"
        placeholder={placeholder}
        value={value}
        onInput={(event) => onValue(event.currentTarget.value)}
        onKeyDown={(event) => event.key === "Enter" && onEnter?.()}
      />
      {value === "" && <kbd>/</kbd>}
    </div>
  );
}
