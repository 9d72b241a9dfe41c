import { type ComponentType, useEffect, useState } from "react";
import { Loading } from "./states";

/** A component whose code loads when it is first shown. React's own `lazy` shows its fallback for at least 300 ms. */
export function lazy<Props extends object>(load: () => Promise<{ default: ComponentType<Props> }>) {
  let loaded: ComponentType<Props> | undefined;
  return function Lazy(props: Props) {
    const [{ Component, error }, setState] = useState<{ Component?: typeof loaded; error?: unknown }>({
      Component: loaded,
    });
    useEffect(() => {
      if (Component) return;
      load().then(
        (module) => {
          loaded = module.default;
          setState({ Component: loaded });
        },
        (error) => setState({ error }),
      );
    }, [Component]);
    if (error) throw error;
    return Component ? <Component {...props} /> : <Loading />;
  };
}
