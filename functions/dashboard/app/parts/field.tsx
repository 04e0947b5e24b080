import type { ComponentChildren, VNode } from "preact";
import { useId } from "preact/hooks";

interface Labelled<Value> {
  label: ComponentChildren;
  value: Value;
  onValue(value: Value): void;
}

interface FieldProps extends Labelled<string> {
  hint?: string;
  type?: "password" | "number";
  placeholder?: string;
  /** The id of a datalist. */
  list?: string;
  required?: boolean;
  invalid?: boolean;
}

/** Phones must not correct or capitalise names. */
export const VERBATIM = { autocomplete: "off", autocapitalize: "none", autocorrect: "off", spellcheck: false } as const;

export function Field({ label, hint, invalid, onValue, type, ...input }: FieldProps): VNode {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      <input
        {...VERBATIM}
        {...input}
        id={id}
        type={type as "password"}
        aria-invalid={invalid}
        aria-describedby={hint && `${id}-hint`}
        onInput={(event) => onValue(event.currentTarget.value)}
      />
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

interface ChoiceProps<Value> extends Labelled<Value> {
  options: { value: Value; title: string; detail?: string }[];
  /** Side by side, with the label only for screen readers. */
  compact?: boolean;
}

export function Choice<Value>({ label, value, onValue, options, compact }: ChoiceProps<Value>): VNode {
  const name = useId();
  return (
    <fieldset class={compact ? "segments" : "choice"}>
      <legend class={compact ? "unseen" : undefined}>{label}</legend>
      {options.map((option) => (
        <label key={String(option.value)}>
          <input type="radio" name={name} checked={option.value === value} onChange={() => onValue(option.value)} />
          <span>
            <strong>{option.title}</strong>
            {option.detail && <small>{option.detail}</small>}
          </span>
        </label>
      ))}
    </fieldset>
  );
}

export function Select<Value>({ label, value, onValue, options }: ChoiceProps<Value> & { label: string }): VNode {
  const pick = (index: number): void => onValue(options[index]?.value as Value);
  return (
    <select aria-label={label} value={`${value ?? ""}`} onChange={(event) => pick(event.currentTarget.selectedIndex)}>
      {options.map((option) => (
        <option key={option.title} value={`${option.value ?? ""}`}>
          {option.title}
        </option>
      ))}
    </select>
  );
}
