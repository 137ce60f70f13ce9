// Each of these modules draws its part of the page whenever the state changes.

import "./controls.js";
import "./finder.js";
import "./subject.js";
import "./list.js";
import "./reasons.js";
import "./results.js";
import { watchServer } from "./api.js";

watchServer();
