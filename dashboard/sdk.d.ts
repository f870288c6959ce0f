// The part of the dashboard's SDK that the board uses.

type HostComponent<Props = object> = React.FC<React.ComponentProps<"div"> & Props>;

interface Window {
  __HERMES_PLUGINS__: { register(name: string, tab: React.FC): void };
  __HERMES_PLUGIN_SDK__: {
    React: typeof React;
    fetchJSON(path: string): Promise<unknown>;
    components: {
      Card: HostComponent;
      Badge: HostComponent<{ tone: "outline" }>;
      Button: React.FC<React.ComponentProps<"button"> & { outlined?: boolean; size?: "sm" }>;
    };
  };
}
