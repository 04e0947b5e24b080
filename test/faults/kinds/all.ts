import { CONTROL_PLANE_FAULTS } from "./control-plane.ts";
import { DELETIONS } from "./deletions.ts";
import { KILLS } from "./kills.ts";
import { SITE_DOWN } from "./lost-site.ts";
import { STORAGE_FAULTS } from "./storage.ts";
import { SURROUNDINGS } from "./surroundings.ts";

/** Adding one, or changing the order, changes what each seed and round number mean. */
export const FAULTS = [...KILLS, ...CONTROL_PLANE_FAULTS, ...STORAGE_FAULTS, ...SURROUNDINGS, ...DELETIONS];

/** With those that are added to a round by a throw of their own. */
export const EVERY_FAULT = [...FAULTS, SITE_DOWN];
