//! The master page, where clients find the scheduler and people find out how to join.

use super::{SCHEDULER_ROUTE, Shared};
use axum::extract::State;
use axum::response::Html;
use maud::{DOCTYPE, PreEscaped, html};

const STYLE: &str = ":root{color-scheme:light dark}body{font:1.1rem/1.5 system-ui,sans-serif;max-width:40rem;\
                     margin:3rem auto;padding:0 1rem}code{overflow-wrap:anywhere}";

pub(super) async fn page(State(server): Shared) -> Html<String> {
    let config = server.project.config();
    let scheduler = config.master_url.join(SCHEDULER_ROUTE);
    // The client reads line by line, and finds each of these only at the start of a short one. A master URL
    // holds no character that needs escaping.
    let for_clients =
        format!("\n<!-- <scheduler>{scheduler}</scheduler> -->\n<link rel=\"boinc_scheduler\" href=\"{scheduler}\">\n");
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                (PreEscaped(for_clients))
                title { (config.name) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                h1 { (config.name) }
                p { "This project computes on volunteers' computers. To lend it yours:" }
                ol {
                    li { "Install " a href="https://boinc.berkeley.edu/download.php" { "BOINC" } "." }
                    li { "Choose Add project, and enter " code { (config.master_url) } }
                    @if config.sign_up_closed {
                        li { "Sign in with the account key that the project's admin gave you." }
                    } @else {
                        li { "Enter an email address and a password to make your account." }
                    }
                }
            }
        }
    };
    Html(page.into_string())
}
