#!/usr/bin/env node
// The `refloat` command of a checkout or an installed package.
import { importBundle, withSupportedNode } from "./prepare.mjs";

withSupportedNode(() => importBundle("refloat.mjs"));
