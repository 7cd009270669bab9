//! Implements BOINC's remote submission: dispatches the RPCs that its bindings call, and formats the replies.

mod batches;
mod caller;
mod expiry;
mod files;
pub(crate) mod form;
mod jobs;
mod message;
mod orders;
mod outputs;
pub(crate) mod routes;
mod submit;
mod templates;
mod zipping;

pub(crate) use expiry::{release_files_of_ended_batches, retire_expired_batches};
pub(crate) use files::Attachments;
pub(crate) use message::room_for_tree;
pub(crate) use outputs::get_output;

use anyhow::{Result, anyhow, bail};
use caller::Caller;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use message::Node;
use muster_project::Project;
use muster_project::blame::Fault;
use muster_protocol::xml::{Writer, shorten};

/// A larger request is parsed in `block_in_place`, so that it does not hold up other connections.
const LARGEST_READ_IN_PLACE: usize = 256 << 10;
const DECLARATION: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\" ?>\n";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Script {
    Submit,
    JobFile,
}

const OPERATIONS: [(Script, &str); 2] = [
    (
        Script::Submit,
        "ping create_batch submit_batch estimate_batch query_batches query_batch query_batch2 query_job \
         query_completed_job abort_batch abort_jobs retire_batch set_expire_time get_templates",
    ),
    (Script::JobFile, "query_files upload_files"),
];

/// A reply as a stream of XML fragments. A long reply is read from the database as the caller consumes it.
pub(crate) type Answer = BoxStream<'static, Result<String>>;

pub(crate) struct Reply {
    pub(crate) xml: Answer,
    pub(crate) fault: Option<Fault>,
}

pub(crate) struct Rpc<'a> {
    pub(crate) project: &'a std::sync::Arc<Project>,
    pub(crate) script: Script,
    /// The longest error message, in bytes, that the caller can accept.
    pub(crate) longest_message: usize,
}

impl Rpc<'_> {
    pub(crate) async fn answer(&self, request: &str, attachments: &mut impl Attachments) -> Reply {
        let tree = match request.len() {
            ..=LARGEST_READ_IN_PLACE => Node::read(request),
            _ => tokio::task::block_in_place(|| Node::read(request)),
        };
        let request = match tree.and_then(|request| self.check_known(request)) {
            Ok(request) => request,
            Err(error) => return self.refusal(&error),
        };
        let content = match self.carry_out(&request, attachments).await {
            Ok(xml) => Reply { xml, fault: None },
            Err(error) => self.error(&error),
        };
        let start = format!("{DECLARATION}<{}>\n", request.name);
        let end = format!("</{}>\n", request.name);
        Reply { xml: piece(start).chain(content.xml).chain(piece(end)).boxed(), ..content }
    }

    /// Builds the error reply for a request whose operation is not known.
    pub(crate) fn refusal(&self, error: &anyhow::Error) -> Reply {
        let reply = self.error(error);
        Reply { xml: piece(DECLARATION.into()).chain(reply.xml).boxed(), ..reply }
    }

    fn check_known<'a>(&self, request: Node<'a>) -> Result<Node<'a>> {
        let name = shorten(request.name, 40);
        match OPERATIONS.iter().find(|(_, names)| names.split(' ').any(|known| known == name)) {
            Some((script, _)) if *script == self.script => Ok(request),
            Some((Script::Submit, _)) => bail!("post <{name}> to submit_rpc_handler.php"),
            Some((Script::JobFile, _)) => bail!("post <{name}> to job_file.php"),
            None => {
                let known = OPERATIONS.iter().flat_map(|(_, names)| names.split(' '));
                let nearest = muster_config::nearest(name, known).map(|known| format!("; did you mean <{known}>?"));
                bail!("there is no operation <{name}>{}", nearest.unwrap_or_default())
            }
        }
    }

    async fn carry_out(&self, request: &Node<'_>, attachments: &mut impl Attachments) -> Result<Answer> {
        if request.name == "ping" {
            self.project.database.read().await?.submitter_named("project").await?;
            return Ok(success());
        }
        let caller = &Caller::with_key(self.project, request.required("authenticator")?).await?;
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
            other => Err(anyhow!("there is no operation <{other}>")),
        }
    }

    fn error(&self, error: &anyhow::Error) -> Reply {
        let text = Fault::unless_refusal(error).and_then(|text| self.project.check_refusal(text));
        let fault = text.as_ref().err().copied();
        let message = ascii_within(&text.unwrap_or_else(|fault| fault.to_string()), self.longest_message);
        let xml = piece(format!("<error>\n<error_num>-1</error_num>\n<error_msg>{message}</error_msg>\n</error>\n"));
        Reply { xml, fault }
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
    let start = within(&mut text.chars(), limit / 2 - 3);
    let end = within(&mut text.chars().rev(), limit / 2);
    format!("{}...{}", start.concat(), String::from_iter(end.into_iter().rev()))
}

fn piece(xml: String) -> Answer {
    stream::iter([Ok(xml)]).boxed()
}

fn written(content: impl FnOnce(&mut Writer)) -> Answer {
    piece(Writer::fragment(content))
}

fn success() -> Answer {
    written(|xml| _ = xml.leaf("success", 1))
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
