// Hermes loads this as a plain script, and wants the tab registered at once. The rest is loaded when it is opened.
(() => {
  const { React } = window.__HERMES_PLUGIN_SDK__;
  const script = /** @type {HTMLScriptElement} */ (document.currentScript);
  const App = React.lazy(() => import(new URL("app.js", script.src).href));
  const Tab = () => React.createElement(React.Suspense, null, React.createElement(App));
  window.__HERMES_PLUGINS__.register("hermes-issue-orchestrator", Tab);
})();
