import { createContext } from "preact";
import { useContext, useState } from "preact/hooks";
import { attempt } from "./attempt.ts";
import type { Zone } from "./time.ts";

export const ZoneContext = createContext<Zone>("utc");

export function useZone(): Zone {
  return useContext(ZoneContext);
}

/** A choice that the browser remembers, where it is allowed to. */
export function usePreference<Value extends string>(
  name: string,
  values: readonly Value[],
): [Value | undefined, (value: Value) => void] {
  const key = `refloat.${name}`;
  const [value, setValue] = useState(() => {
    const stored = attempt(() => localStorage.getItem(key));
    return values.find((known) => known === stored);
  });
  return [
    value,
    (next) => {
      setValue(next);
      attempt(() => localStorage.setItem(key, next));
    },
  ];
}
