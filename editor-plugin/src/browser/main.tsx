/** The user's own page. `crates/browser` serves it. */

import { render } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { currentLanguage, setLanguage } from "../shared/words.ts";
import { AccountScreen } from "./account-screen.tsx";
import { ChatScreen } from "./chat-screen.tsx";
import { signIn } from "./http.ts";
import { forgetKept } from "./kept.ts";
import { ListScreen } from "./list-screen.tsx";
import { type Route, routeOf } from "./routes.ts";
import { LinkScreen, SignInScreen } from "./sign-in-screen.tsx";
import { StartScreen } from "./start-screen.tsx";

setLanguage(navigator.language);
document.documentElement.lang = currentLanguage();
render(<App />, document.body);

function App() {
  const [route, setRoute] = useState(takeRoute);
  const [isSignedOut, setSignedOut] = useState(false);
  useLayoutEffect(() => {
    addEventListener("hashchange", () => setRoute(takeRoute()));
    signIn.addEventListener("ended", () => {
      forgetKept();
      setSignedOut(true);
    });
  }, []);
  if (route.screen === "link") return <LinkScreen key={route.code} code={route.code} />;
  return isSignedOut ? <SignInScreen /> : <SignedIn route={route} />;
}

function SignedIn({ route }: { route: Route }) {
  if ("session" in route)
    return <ChatScreen key={`${route.session}/${route.chat}`} route={route} />;
  if (route.screen === "start") return <StartScreen />;
  return route.screen === "account" ? <AccountScreen /> : <ListScreen />;
}

/** A link's code leaves the address at once, so that no history or bookmark has it. */
function takeRoute(): Route {
  const route = routeOf(location.hash);
  if (route.screen === "link") history.replaceState(null, "", "#/");
  return route;
}
