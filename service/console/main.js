// Each module wires up its own part of the page.

import "./actions.js";
import "./calibrate.js";
import "./case.js";
import "./inspect.js";
import "./keys.js";
import "./measure.js";
import "./models.js";
import "./prompt.js";
import "./navigate.js";
import "./perfusion.js";
import "./review.js";
import "./stage.js";
import "./status.js";
import "./tabs.js";
import "./teach.js";
import { connect } from "./stream.js";

connect();
