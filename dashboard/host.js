// What Hermes's dashboard gives a tab.

const sdk = window.__HERMES_PLUGIN_SDK__;

export const { Badge, Button, Card } = sdk.components;
export const { fetchJSON } = sdk;
export const { Fragment, useEffect, useLayoutEffect, useRef, useState, useSyncExternalStore } = sdk.React;
/** Its children become text, never markup. */
export const h = sdk.React.createElement;
