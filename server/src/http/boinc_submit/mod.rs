//! Implements BOINC's remote submission: dispatches the RPCs that its bindings call, and formats the replies.

mod batches;
mod caller;
mod files;
mod form;
mod job_requests;
mod jobs;
mod message;
mod outputs;
mod routes;
mod submit;
mod templates;

use crate::http::posted_form::PostedForm;
use message::max_tree_bytes;
pub(super) use routes::routes;

use crate::logged_error::LoggedError;
use caller::RemoteCaller;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use message::Node;
use muster_project::Project;
use muster_project::error::ProjectError::Invalid;
use muster_project::error::{ProjectError, Result, bail};
use muster_protocol::xml::{XmlWriter, shorten};

/// A larger request is parsed in `block_in_place`, so that it does not hold up other connections.
const MAX_INLINE_PARSE_BYTES: usize = 256 << 10;
const DECLARATION: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\" ?>\n";

/// The script that a request was posted to: `submit_rpc_handler.php` or `job_file.php`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RpcEndpoint {
    Submit,
    JobFile,
}

const OPERATIONS: [(RpcEndpoint, &str); 2] = [
    (
        RpcEndpoint::Submit,
        "ping create_batch submit_batch estimate_batch query_batches query_batch query_batch2 query_job \
         query_completed_job abort_batch abort_jobs retire_batch set_expire_time get_templates",
    ),
    (RpcEndpoint::JobFile, "query_files upload_files"),
];

/// A reply as a stream of XML fragments. A long reply is read from the database as the caller consumes it.
pub(crate) type XmlStream = BoxStream<'static, Result<String>>;

pub(crate) struct RemoteReply {
    pub(crate) xml: XmlStream,
    pub(crate) fault: Option<LoggedError>,
}

pub(crate) struct Rpc<'a> {
    pub(crate) project: &'a std::sync::Arc<Project>,
    pub(crate) endpoint: RpcEndpoint,
    /// The longest error message, in bytes, that the caller can accept.
    pub(crate) max_message_bytes: usize,
}

impl Rpc<'_> {
    pub(crate) async fn handle(&self, request: &str, attachments: &mut PostedForm) -> RemoteReply {
        let tree = match request.len() {
            ..=MAX_INLINE_PARSE_BYTES => Node::read(request),
            _ => tokio::task::block_in_place(|| Node::read(request)),
        };
        let request = match tree.and_then(|request| self.check_known(request)) {
            Ok(request) => request,
            Err(error) => return self.bare_error_reply(&error),
        };
        let content = match self.dispatch(&request, attachments).await {
            Ok(xml) => RemoteReply { xml, fault: None },
            Err(error) => self.error_reply(&error),
        };
        let start = format!("{DECLARATION}<{}>\n", request.name);
        let end = format!("</{}>\n", request.name);
        RemoteReply { xml: xml_chunk(start).chain(content.xml).chain(xml_chunk(end)).boxed(), ..content }
    }

    /// Builds the error reply for a request whose operation is not known.
    pub(crate) fn bare_error_reply(&self, error: &ProjectError) -> RemoteReply {
        let reply = self.error_reply(error);
        RemoteReply { xml: xml_chunk(DECLARATION.into()).chain(reply.xml).boxed(), ..reply }
    }

    fn check_known<'a>(&self, request: Node<'a>) -> Result<Node<'a>> {
        let name = shorten(request.name, 40);
        match OPERATIONS.iter().find(|(_, names)| names.split(' ').any(|known| known == name)) {
            Some((endpoint, _)) if *endpoint == self.endpoint => Ok(request),
            Some((RpcEndpoint::Submit, _)) => bail!(Invalid, "post <{name}> to submit_rpc_handler.php"),
            Some((RpcEndpoint::JobFile, _)) => bail!(Invalid, "post <{name}> to job_file.php"),
            None => {
                let known = OPERATIONS.iter().flat_map(|(_, names)| names.split(' '));
                let nearest =
                    muster_config::closest_match(name, known).map(|known| format!("; did you mean <{known}>?"));
                bail!(Invalid, "there is no operation <{name}>{}", nearest.unwrap_or_default())
            }
        }
    }

    async fn dispatch(&self, request: &Node<'_>, attachments: &mut PostedForm) -> Result<XmlStream> {
        if request.name == "ping" {
            // Any query will do: it shows that the database answers.
            self.project.database.read().await?.submitter_named("project").await?;
            return Ok(success());
        }
        let caller = &RemoteCaller::authenticate(self.project, request.required("authenticator")?).await?;
        match request.name {
            "create_batch" => submit::create_batch(caller, request).await,
            "submit_batch" => submit::submit_batch(caller, request).await,
            "estimate_batch" => submit::estimate_batch(caller, request).await,
            "query_batches" => batches::query_batches(caller, request),
            "query_batch" => batches::query_batch(caller, request).await,
            "query_batch2" => batches::query_batch2(caller, request).await,
            "abort_batch" => batches::abort_batch(caller, request).await,
            "retire_batch" => batches::retire_batch(caller, request).await,
            "set_expire_time" => batches::set_expire_time(caller, request).await,
            "query_job" => jobs::query_job(caller, request).await,
            "query_completed_job" => jobs::query_completed_job(caller, request).await,
            "abort_jobs" => jobs::abort_jobs(caller, request).await,
            "get_templates" => templates::get_templates(caller, request).await,
            "query_files" => files::query_files(caller, request).await,
            "upload_files" => files::upload_files(caller, request, attachments).await,
            other => Err(Invalid(format!("there is no operation <{other}>"))),
        }
    }

    fn error_reply(&self, error: &ProjectError) -> RemoteReply {
        let (text, fault) = match LoggedError::refusal_text_or_log(error) {
            Ok(refusal) => (refusal.to_owned(), None),
            Err(fault) => (fault.to_string(), Some(fault)),
        };
        let message = ascii_within(&text, self.max_message_bytes);
        let xml =
            xml_chunk(format!("<error>\n<error_num>-1</error_num>\n<error_msg>{message}</error_msg>\n</error>\n"));
        RemoteReply { xml, fault }
    }
}

/// Escapes everything but ASCII, which is all that BOINC's Python binding can read after an upload. A message that is
/// too long loses its middle, because the fix comes last.
fn ascii_within(text: &str, limit: usize) -> String {
    let escape = |c: char| match c {
        '<' | '>' | '&' | '\u{7f}'..='\u{fffd}' | '\u{10000}'.. => format!("&#{};", u32::from(c)),
        ' '..='~' => c.into(),
        _ => " ".into(),
    };
    let within = |characters: &mut dyn Iterator<Item = char>, mut bytes_left: usize| {
        let fits = |piece: &String| bytes_left.checked_sub(piece.len()).map(|left| bytes_left = left).is_some();
        Vec::from_iter(characters.map(escape).take_while(fits))
    };
    let whole = within(&mut text.chars(), limit);
    if whole.len() == text.chars().count() {
        return whole.concat();
    }
    let start = within(&mut text.chars(), limit / 2 - "...".len());
    let end = within(&mut text.chars().rev(), limit / 2);
    format!("{}...{}", start.concat(), String::from_iter(end.into_iter().rev()))
}

fn xml_chunk(xml: String) -> XmlStream {
    stream::iter([Ok(xml)]).boxed()
}

fn write_xml(content: impl FnOnce(&mut XmlWriter)) -> XmlStream {
    xml_chunk(XmlWriter::fragment(content))
}

fn success() -> XmlStream {
    write_xml(|xml| _ = xml.leaf("success", 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_message_keeps_its_cause_and_its_fix() {
        assert_eq!(ascii_within("<é>\n", 20), "&#60;&#233;&#62; ");
        assert_eq!(ascii_within("cause &&&&&&&&&& fix", 20), "cause ...&#38; fix");
    }
}
