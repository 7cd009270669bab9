//! Uses the web site as a browser would, with its cookie and its forms, but over plain HTTP.

use super::http::{self, Response};
use super::project::Project;

pub const PASSWORD: &str = "secret";

#[derive(Clone)]
pub struct Visitor {
    pub url: String,
    pub cookie: String,
    /// Whole header lines that are added to every request.
    pub headers: String,
}

impl Visitor {
    pub fn new(url: &str) -> Visitor {
        Visitor { url: url.into(), cookie: String::new(), headers: String::new() }
    }

    /// Logs in as `NAME@example.org`, which must exist.
    #[track_caller]
    pub fn logged_in(url: &str, name: &str) -> Visitor {
        let mut visitor = Visitor::new(url);
        assert_eq!(visitor.log_in(&format!("{name}@example.org"), PASSWORD).status, 303);
        visitor
    }

    /// Makes `admin@example.org` as the manual says.
    pub fn admin(project: &Project) -> Visitor {
        let link =
            project.json("user add admin@example.org --admin")["link"].as_str().unwrap().replace(&project.url, "");
        let mut visitor = Visitor::new(&project.url);
        assert_eq!(visitor.submit(&link, "reset", &[("new_password", PASSWORD)]).status, 303);
        visitor
    }

    pub fn log_in(&mut self, email: &str, password: &str) -> Response {
        self.submit("login", "login", &[("email", email), ("password", password)])
    }

    pub fn get(&mut self, route: &str) -> Response {
        self.send(route, None)
    }

    #[track_caller]
    pub fn page(&mut self, route: &str) -> String {
        let response = self.get(route);
        assert_eq!(response.status, 200, "{route}: {}", response.text());
        response.text()
    }

    /// Returns the CSRF token that every form carries for this visitor.
    pub fn csrf_token(&mut self) -> String {
        attribute_after(&self.page("login"), "name=\"token\" value").into()
    }

    pub fn submit(&mut self, route: &str, form: &str, fields: &[(&str, &str)]) -> Response {
        let token = self.csrf_token();
        self.post(route, &[&[("form", form), ("token", &token)], fields].concat())
    }

    /// Submits a form that must be accepted, and returns the page that follows.
    #[track_caller]
    pub fn submit_and_follow(&mut self, route: &str, form: &str, fields: &[(&str, &str)]) -> String {
        let response = self.submit(route, form, fields);
        assert_eq!(response.status, 303, "{}", response.text());
        self.page(&self.redirect_route(&response))
    }

    /// Submits a multipart form. Each file is its field, its name and its content.
    pub fn upload(&mut self, route: &str, fields: &[(&str, &str)], files: &[(&str, &str, &str)]) -> Response {
        let part = |names: String, content: &str| {
            format!("--edge\r\nContent-Disposition: form-data; {names}\r\n\r\n{content}\r\n")
        };
        let text = |&(name, value): &(&str, &str)| part(format!("name={name:?}"), value);
        let mut body = String::from_iter([("form", "submit"), ("token", &self.csrf_token())].iter().map(text));
        body.extend(
            files.iter().map(|(field, name, content)| part(format!("name={field:?}; filename={name:?}"), content)),
        );
        body.extend(fields.iter().map(text));
        let headers = format!("{}Content-Type: multipart/form-data; boundary=edge\r\n", self.headers);
        Visitor { headers, ..self.clone() }.send(route, Some((body + "--edge--\r\n").as_bytes()))
    }

    pub fn post(&mut self, route: &str, fields: &[(&str, &str)]) -> Response {
        let encoded = |text: &str| text.bytes().map(|byte| format!("%{byte:02x}")).collect::<String>();
        let fields: Vec<_> = fields.iter().map(|(name, value)| format!("{name}={}", encoded(value))).collect();
        self.send(route, Some(fields.join("&").as_bytes()))
    }

    /// The route that a redirect leads to, in lower case.
    #[track_caller]
    pub fn redirect_route(&self, response: &Response) -> String {
        response.header("location").strip_prefix("/test/").unwrap().into()
    }

    /// Follows a list's pages, and returns what `pick` finds on each.
    pub fn collect_pages(&mut self, first: &str, pick: impl Fn(&str) -> Vec<String>) -> Vec<Vec<String>> {
        let mut pages = Vec::new();
        let mut route = Some(first.to_owned());
        while let Some(page) = route.map(|route| self.page(&route)) {
            let next = page.split_once("\" rel=\"next\"").and_then(|(before, _)| before.rsplit_once("href=\"/test/"));
            route = next.map(|(_, link)| link.replace("&amp;", "&"));
            pages.push(pick(&page));
        }
        pages
    }

    fn send(&mut self, route: &str, body: Option<&[u8]>) -> Response {
        let headers = format!("Cookie: other=1; {}\r\n{}", self.cookie, self.headers);
        let response = http::try_send(&format!("{}{route}", self.url), &headers, body).unwrap();
        if let Some((cookie, _)) = response.header("set-cookie").split_once(';') {
            self.cookie = cookie.into();
        }
        response
    }
}

#[track_caller]
pub fn attribute_after<'a>(page: &'a str, start: &str) -> &'a str {
    page.split_once(&format!("{start}=\"")).unwrap().1.split('"').next().unwrap()
}

/// What follows `route` in each link of the page's tables that begins with it.
pub fn links(page: &str, route: &str) -> Vec<String> {
    let rows = http::all(page, "tbody").concat();
    let start = format!("href=\"/test/{route}");
    rows.split(&start).skip(1).map(|rest| rest.split('"').next().unwrap().into()).collect()
}

/// Returns the headline figure that the page labels `name`.
#[track_caller]
pub fn figure<'a>(page: &'a str, name: &str) -> &'a str {
    http::first(page.split_once(&format!("<dt>{name}</dt>")).unwrap().1, "dd")
}
