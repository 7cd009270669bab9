//! An input template: a job's input files, its command line and its numbers.

use super::{
    JobParameters, MAX_FILES, check_distinct, check_input_url, exactly_one, is_md5, open_name, template_root,
    warn_of_misplaced,
};
use crate::options::OptionReader;
use crate::{ConfigElement, Diagnostics};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct InputTemplate {
    pub files: Vec<InputFile>,
    pub command_line: Option<String>,
    pub parameters: JobParameters,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct InputFile {
    /// A staged file that every job gets. If `None`, the file is the next of the inputs that the job names.
    pub physical_name: Option<String>,
    pub remote: Option<RemoteInput>,
    /// The name by which the program opens the file. If `None`, the program uses the physical name.
    pub open_name: Option<String>,
    /// Whether the slot folder gets a copy of the file instead of a link in BOINC's format.
    pub copy: bool,
    pub sticky: bool,
    pub no_delete: bool,
    pub executable: bool,
    pub gzip: bool,
}

/// An input that other servers hold.
#[derive(Clone, Debug, PartialEq)]
pub struct RemoteInput {
    /// The URLs of the folders that hold the input. The input's name is appended to each.
    pub folders: Vec<String>,
    pub md5: String,
    pub size: u64,
    pub gzipped_size: Option<u64>,
}

const FILE_INFO_OPTIONS: &[&str] = &["sticky", "no_delete", "executable", "gzip"];

impl InputTemplate {
    pub const ROOT: &str = "input_template";

    /// Whether a file's top elements are those of an input template, or of a fragment of one.
    pub fn resembles(file: &ConfigElement) -> bool {
        [InputTemplate::ROOT, "workunit", "file_info"].iter().any(|name| file.child(name).is_some())
    }

    pub fn read(text: &str, diagnostics: &mut Diagnostics) -> Option<InputTemplate> {
        let file = ConfigElement::read(text, diagnostics)?;
        let mut top = OptionReader::new(template_root(&file, InputTemplate::ROOT, diagnostics), diagnostics);
        let infos = top.all("file_info");
        let job = exactly_one(&mut top, "workunit", "input")?;
        top.warn_of_unknown(&[]);
        let mut options = OptionReader::new(job, diagnostics);
        let parameters = JobParameters::read(&mut options);
        let references = options.all("file_ref");
        let command_line = command_line(&mut options);
        options.warn_of_unknown(&[]);
        if let Some((problem, fix)) = parameters.contradiction() {
            diagnostics.error(job.line, problem, fix);
        }
        if infos.len() != references.len() {
            let problem = format!("the template has {} <file_info> and {} <file_ref>", infos.len(), references.len());
            diagnostics.error(job.line, problem, "give each input one of each, in the same order");
            return None;
        }
        if let Some(extra) = infos.get(MAX_FILES) {
            let problem = format!("a job can have at most {MAX_FILES} inputs");
            diagnostics.error(extra.line, problem, "put some in an archive");
            return None;
        }
        let files: Vec<_> = (0..infos.len())
            .map(|index| InputFile::read(index, infos[index], references[index], diagnostics))
            .collect();
        let names = references
            .iter()
            .zip(&files)
            .filter_map(|(reference, file)| Some((reference.line, file.open_name.as_deref()?)));
        check_distinct(names, diagnostics);
        Some(InputTemplate { files, command_line, parameters })
    }

    /// How many inputs each job must name.
    pub fn inputs_wanted(&self) -> usize {
        self.files.iter().filter(|file| file.physical_name.is_none()).count()
    }
}

fn command_line(options: &mut OptionReader<'_, '_>) -> Option<String> {
    let element = options.take("command_line")?;
    if let Some(child) = element.children.first() {
        let problem = format!("<command_line> contains <{}>, which muster does not replace", child.name);
        options.diagnostics.error(element.line, problem, "write the arguments as plain text");
    }
    Some(element.text().to_owned()).filter(|text| !text.is_empty())
}

impl InputFile {
    fn read(
        position: usize,
        info: &ConfigElement,
        reference: &ConfigElement,
        diagnostics: &mut Diagnostics,
    ) -> InputFile {
        let mut options = OptionReader::new(info, diagnostics);
        let number = options.take("number").map(ConfigElement::text);
        let mut file = InputFile {
            physical_name: options.text("physical_name"),
            remote: RemoteInput::read(&mut options),
            sticky: options.flag("sticky"),
            no_delete: options.flag("no_delete"),
            executable: options.flag("executable"),
            gzip: options.flag("gzip"),
            ..InputFile::default()
        };
        warn_of_misplaced(&mut options, &["copy_file", "open_name"], "file_ref");
        options.warn_of_unknown(&["name", "report_on_rpc"]);
        if file.gzip && file.remote.as_ref().is_some_and(|remote| remote.gzipped_size.is_none()) {
            let problem = "this remote input has <gzip/> but no <gzipped_nbytes>";
            diagnostics.error(info.line, problem, "add the size of its .gz");
        }

        let mut options = OptionReader::new(reference, diagnostics);
        file.open_name = open_name(&mut options);
        file.copy = options.flag("copy_file");
        if let Some(claim) =
            options.take("file_number").filter(|claim| number.is_some_and(|number| number != claim.text()))
        {
            let problem = format!(
                "<file_number> is {}, but BOINC pairs by position, so this <file_ref> goes with <file_info> {position}, on line {}",
                claim.text(),
                info.line
            );
            options.diagnostics.warning(claim.line, problem, "put both lists in the same order");
        }
        warn_of_misplaced(&mut options, FILE_INFO_OPTIONS, "file_info");
        options.warn_of_unknown(&["file_name"]);
        if file.open_name.is_none() && !file.copy {
            let problem = "this <file_ref> has neither <open_name> nor <copy_file/>";
            diagnostics.error(reference.line, problem, "add an <open_name>");
        }
        file
    }
}

impl RemoteInput {
    fn read(options: &mut OptionReader<'_, '_>) -> Option<RemoteInput> {
        let urls = options.values("url");
        let md5 = options
            .parsed("md5_cksum", "write 32 hexadecimal digits", |text| is_md5(text).then(|| text.to_lowercase()));
        let [size, gzipped_size] =
            ["nbytes", "gzipped_nbytes"].map(|name| options.number(name, 0.0..=1e15).map(|bytes| bytes as u64));
        let parts = ["url", "md5_cksum", "nbytes"];
        let missing: Vec<_> = parts.into_iter().filter(|part| options.section.child(part).is_none()).collect();
        if (1..parts.len()).contains(&missing.len()) {
            let problem = format!("this remote input has no <{}>", missing.join("> and no <"));
            let fix = "give <url>, <md5_cksum> and <nbytes>, or none of them";
            options.diagnostics.error(options.section.line, problem, fix);
        }
        for url in urls.iter().filter(|url| check_input_url(url.text()).is_err()) {
            let fix = "write the address of its folder, starting with http:// or https://";
            options.diagnostics.error(url.line, format!("<url> cannot be {:?}", url.text()), fix);
        }
        Some(RemoteInput {
            folders: urls.iter().map(|url| url.text().into()).collect(),
            md5: md5?,
            size: size?,
            gzipped_size,
        })
    }
}
