// All that comes from a user or a model is set as text, never as markup.
"use strict";
const $ = id => document.getElementById(id);
const REMEMBERED = ["text", "glossary", "model", "source", "target"];
const PAUSE_MS = 500, ALTERNATIVES = 3;
let models = [], sentences = [], pending = null, upload = null, timer = 0;

function element(tag, text, properties = {}) {
  return Object.assign(document.createElement(tag), {textContent: text}, properties);
}

// A browser may have storage turned off, or full.
function stored(key) {
  try { return sessionStorage.getItem(`onmt.${key}`) ?? ""; } catch { return ""; }
}

function remember() {
  try {
    for (const id of REMEMBERED) {
      if ($(id).tagName !== "SELECT" || $(id).length) sessionStorage.setItem(`onmt.${id}`, $(id).value);
    }
  } catch {}
}

function showError(message) {
  $("error").textContent = message;
  $("failure").hidden = !message;
}

async function call(path, options = {}) {
  const token = $("token").value.trim();
  if (/[^\x21-\x7e]/.test(token)) {
    throw new Error("A token has only ASCII characters. Look for a curly quote or a space in it.");
  }
  const headers = {...options.headers, ...(token && {Authorization: `Bearer ${token}`})};
  const response = await fetch(path, {...options, headers}).catch(error => {
    throw error.name === "AbortError" ? error : new Error("The server cannot be reached. Is it running?");
  });
  if ([401, 403].includes(response.status) && path !== "translate_file") $("locked").hidden = false;
  if (response.status === 401) throw new Error("This server needs its token. Enter it above.");
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  if (answer?.error) throw new Error(answer.error);
  if (response.status === 413) throw new Error("This is larger than the server accepts.");
  throw new Error(`The server is not answering: a proxy in front of it says ${response.status}.`);
}

function offer(select, choices, ...preferred) {
  select.replaceChildren(...choices.map(([value, name]) => new Option(name, value)));
  select.value = preferred.find(x => choices.some(([value]) => value === x)) ?? choices[0][0];
  select.disabled = choices.length < 2;
}

function showLanguages() {
  const model = models.find(x => x.name === $("model").value);
  const languages = [...model.languages].sort((a, b) => a.name.localeCompare(b.name));
  const named = list => list.length ? list.map(x => [x.code, x.name]) : [["", "The model's language"]];
  const sources = named(languages.filter(x => x.targets.length));
  if (sources.length > 1) sources.unshift(["auto", "Detect the language"]);
  offer($("source"), sources, stored("source"), model.default[0]);
  const reached = new Set(languages.flatMap(x => x.targets));
  offer($("target"), named(languages.filter(x => reached.has(x.code))), stored("target"), model.default[1]);
  $("version").textContent = `version ${model.version}`;
}

async function loadModels(signal) {
  models = await call("frontend/models", {signal});
  offer($("model"), models.map(x => [x.name, x.name]), stored("model"));
  showLanguages();
}

function glossary() {
  return $("glossary").value.split("\n").flatMap((line, index) => {
    const [term, translation] = line.split(line.includes("\t") ? "\t" : "=").map(x => x.trim());
    if (term && translation) return [[term, translation]];
    if (line.trim()) throw new Error(`Line ${index + 1} of the glossary needs a term, = and a translation.`);
    return [];
  });
}

function choices() {
  return Object.fromEntries(["model", "source", "target"].map(id => [id, $(id).value]));
}

function drawAttention() {
  const {source_tokens, tokens, attention} = sentences[$("sentence").selectedIndex];
  const heading = (scope, token) => {
    const cell = element("th", "", {scope});
    cell.append(element("span", token, {dir: "auto"}));
    return cell;
  };
  $("attention").replaceChildren();
  $("attention").insertRow().append(element("th", ""), ...source_tokens.map(x => heading("col", x)));
  tokens.forEach((token, i) => {
    const row = $("attention").insertRow();
    row.append(heading("row", token));
    for (const weight of attention[i]) {
      const cell = Object.assign(row.insertCell(), {title: weight.toFixed(2)});
      cell.style.background = `rgb(37 99 235 / ${weight})`;
    }
  });
}

function showWarnings(warnings = []) {
  $("warnings").replaceChildren(...warnings.map(x => element("li", x, {dir: "auto"})));
}

function show(answer) {
  const text = answer.translatedText ?? "", others = answer.alternatives ?? [];
  $("translation").textContent = text;
  $("translation").classList.remove("stale");
  $("copy").hidden = !text || !navigator.clipboard;
  if (answer.version) $("version").textContent = `version ${answer.version}`;
  showWarnings(answer.warnings);
  $("more").hidden = !others.length;
  $("alternatives").replaceChildren(...[text, ...others].map((x, i) => {
    const row = element("tr", "");
    row.append(element("td", answer.scores?.[i]?.toFixed(2) ?? ""), element("td", x, {dir: "auto"}));
    return row;
  }));
  sentences = (answer.sentences ?? []).filter(x => x.attention);
  $("picture").hidden = !sentences.length;
  $("sentence").replaceChildren(...sentences.map(x => new Option(x.source.slice(0, 70))));
  if (sentences.length) drawAttention();
}

// Each call drops the one before it, so that a late answer cannot replace a newer one.
async function translate() {
  clearTimeout(timer);
  pending?.abort();
  const {signal} = pending = new AbortController();
  const q = $("text").value;
  let status = "";
  $("status").textContent = q.trim() && "Translating…";
  $("translation").ariaBusy = true;
  try {
    if (!models.length) await loadModels(signal);
    const body = JSON.stringify({q, ...choices(), glossary: glossary(), alternatives: ALTERNATIVES, details: true});
    const headers = {"Content-Type": "application/json"};
    const answer = q.trim() ? await call("translate", {method: "POST", headers, body, signal}) : {};
    if (signal.aborted) return;
    if (answer.detectedLanguage) status = `Detected: ${answer.detectedLanguage.language}`;
    show(answer);
    showError("");
  } catch (error) {
    if (signal.aborted) return;
    $("translation").classList.add("stale");
    showError(error.message);
  }
  $("status").textContent = status;
  $("translation").ariaBusy = false;
}

async function translateFile() {
  upload?.abort();
  const {signal} = upload = new AbortController(), [file] = $("file").files;
  $("download").hidden = true;
  $("progress").textContent = file ? "Translating…" : "";
  if (!file) return;
  try {
    const body = new FormData();
    for (const entry of Object.entries({...choices(), glossary: JSON.stringify(glossary()), file})) body.append(...entry);
    const answer = await call("translate_file", {method: "POST", body, signal});
    // A relative address works behind any proxy.
    $("download").href = `download_file/${answer.translatedFileUrl.split("/").pop()}`;
    $("download").hidden = false;
    showWarnings(answer.warnings);
    showError("");
  } catch (error) {
    if (signal.aborted) return;
    showError(error.message);
  }
  $("progress").textContent = "";
}

for (const id of ["text", "glossary"]) {
  $(id).value = stored(id);
  $(id).oninput = () => {
    remember();
    clearTimeout(timer);
    timer = setTimeout(translate, PAUSE_MS);
  };
}
for (const id of ["model", "source", "target", "token"]) {
  $(id).onchange = () => {
    remember();
    if (id === "model") showLanguages();
    translate();
  };
}
$("terms").open = Boolean($("glossary").value);
$("retry").onclick = () => { translate(); translateFile(); };
$("sentence").onchange = drawAttention;
$("file").onchange = translateFile;
$("copy").onclick = () => navigator.clipboard.writeText($("translation").textContent);
translate();
