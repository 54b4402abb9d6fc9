//! Serving under the path of `public_url`. Routes and pages know nothing of it: it is taken off each request here, and
//! put before each address in a page's answer.

use http::Uri;

use super::http::Response;

const ROOTS: [&str; 4] = ["portal", "console", "api", "metrics"];
/// maud escapes the quote in all text, so these occur only as attributes of our own.
const ADDRESS_ATTRIBUTES: [&str; 5] = [" href=\"", " src=\"", " action=\"", " formaction=\"", " data-refresh=\""];

/// `None` if there is nothing to take off, as behind a proxy that has done so.
pub fn strip(base_path: &str, uri: &Uri) -> Option<Uri> {
    let rest = uri.path_and_query()?.as_str().strip_prefix(base_path).filter(|_| !base_path.is_empty())?;
    let root = rest.strip_prefix('/')?.split(['/', '?']).next()?;
    if ROOTS.contains(&root) { rest.parse().ok() } else { None }
}

pub fn prepend(base_path: &str, mut page: Response) -> Response {
    if base_path.is_empty() {
        return page;
    }
    for (name, value) in &mut page.headers {
        match *name {
            "location" if value.starts_with('/') => value.insert_str(0, base_path),
            "set-cookie" => *value = value.replace("; Path=/", &format!("; Path={base_path}/")),
            "content-type" if value.starts_with("text/html") => {
                let prefixed =
                    |html: String, start| html.replace(&format!("{start}/"), &format!("{start}{base_path}/"));
                page.body = ADDRESS_ATTRIBUTES.iter().fold(String::from_utf8_lossy(&page.body).into(), prefixed).into();
            }
            _ => {}
        }
    }
    page
}
