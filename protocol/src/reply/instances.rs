//! Writes the instances of a reply, with each app, version, job and file that they refer to described once.

use super::{AppVersion, ReplyContext, SentInstance};
use crate::command_line;
use crate::files::{Download, Package, SignedFile, WrapperKind, download_url};
use crate::names::{OutputName, instance_name};
use crate::text::without_markup;
use crate::xml::XmlWriter;
use std::collections::HashSet;

pub(super) struct InstanceWriter<'a> {
    context: &'a ReplyContext<'a>,
    client_version: u32,
    written: HashSet<ReplyItem<'a>>,
}

#[derive(PartialEq, Eq, Hash)]
enum ReplyItem<'a> {
    App(&'a str),
    Version { app: &'a str, number: u32, platform: &'a str, plan_class: &'a str },
    File(String),
    Job(&'a str),
}

impl<'a> InstanceWriter<'a> {
    pub(super) fn new(context: &'a ReplyContext<'a>, client_version: u32) -> InstanceWriter<'a> {
        InstanceWriter { context, client_version, written: HashSet::new() }
    }

    pub(super) fn write(&mut self, xml: &mut XmlWriter, instance: &'a SentInstance) {
        let version @ AppVersion { app, number, platform, plan_class, .. } = &*instance.version;
        if self.written.insert(ReplyItem::App(app)) {
            xml.element("app", |xml| {
                xml.leaf("name", app)
                    .leaf("user_friendly_name", without_markup(&version.title))
                    .flag("fraction_done_exact", version.fraction_done_exact)
                    .flag("non_cpu_intensive", version.non_cpu_intensive);
            });
        }
        if let Some(package) = &version.package
            && self.written.insert(ReplyItem::Version { app, number: number.0, platform, plan_class })
        {
            self.write_version(xml, version, package);
        }
        if self.written.insert(ReplyItem::Job(&instance.job_name)) {
            self.write_job(xml, instance);
        }
        self.write_instance(xml, instance);
    }

    fn write_version(&mut self, xml: &mut XmlWriter, version: &AppVersion, package: &Package) {
        let client_name = |index: usize, signed: &SignedFile| {
            let name = signed.file.client_name(if signed.executable { "program" } else { "data" });
            // The client starts the first file under this name, and Windows knows a program by its extension.
            let needs_extension =
                index == 0 && signed.file.physical.is_none() && version.platform.starts_with("windows");
            if needs_extension { name + ".exe" } else { name }
        };
        for (index, signed) in package.files().enumerate() {
            self.write_download(xml, &signed.file, client_name(index, signed), |xml| {
                xml.flag("executable", signed.executable).block("file_signature", &signed.signature);
            });
        }
        xml.element("app_version", |xml| {
            write_version_identity(xml.leaf("app_name", &version.app), version);
            xml.leaf("avg_ncpus", version.cores).leaf("flops", version.flops);
            let (api_version, arguments) = command_line::for_version(version, package);
            let flags = &package.flags;
            xml.leaves("api_version", api_version)
                .leaves("file_prefix", &flags.file_prefix)
                .flag("dont_throttle", flags.dont_throttle)
                .flag("needs_network", flags.needs_network)
                .flag("is_wrapper", flags.is_wrapper);
            if !arguments.is_empty() {
                xml.leaf("cmdline", arguments);
            }
            if let Some((resource, devices)) = &version.coprocessor {
                xml.element("coproc", |xml| {
                    xml.leaf("type", resource.wire_name(self.client_version)).leaf("count", devices);
                });
            }
            if version.gpu_memory > 0.0 {
                xml.leaf("gpu_ram", version.gpu_memory);
            }
            for (index, signed) in package.files().enumerate() {
                let name = client_name(index, signed);
                xml.element("file_ref", |xml| {
                    let is_main = index == 0;
                    if is_main && signed.file.physical.is_none() {
                        xml.leaf("file_name", name);
                    } else {
                        write_download_ref(xml, &name, &signed.file);
                    }
                    xml.flag("main_program", is_main);
                });
            }
        });
    }

    fn write_job(&mut self, xml: &mut XmlWriter, instance: &SentInstance) {
        let layout = &instance.layout;
        let payload = &instance.payload;
        let shared = layout.inputs.iter().map(|input| (input, layout.sticky));
        for (input, sticky) in shared.chain(payload.inputs.iter().map(|input| (input, false))) {
            let (sticky, executable) =
                input.physical.as_ref().map_or((sticky, false), |physical| (physical.sticky, physical.executable));
            self.write_download(xml, input, input.client_name("input"), |xml| {
                xml.flag("sticky", sticky).flag("executable", executable);
            });
        }
        let command_line = match &instance.group {
            Some(group) => group.command_line.clone(),
            None => command_line::for_instance(&instance.version, layout, payload),
        };
        xml.element("workunit", |xml| {
            xml.leaf("name", &instance.job_name)
                .leaf("app_name", &instance.version.app)
                .leaf("rsc_fpops_est", instance.fpops_estimate)
                .leaf("rsc_fpops_bound", instance.fpops_bound)
                .leaf("rsc_memory_bound", instance.memory)
                .leaf("rsc_disk_bound", instance.disk)
                .leaf("command_line", &command_line)
                .leaves("sub_appname", payload.sub_app.as_deref().map(without_markup));
            if !instance.keywords.is_empty() {
                let ids: Vec<_> = instance.keywords.iter().map(u32::to_string).collect();
                xml.leaf("job_keyword_ids", ids.join(", "));
            }
            for input in layout.inputs.iter().chain(&payload.inputs) {
                xml.element("file_ref", |xml| _ = write_download_ref(xml, &input.client_name("input"), input));
            }
        });
    }

    fn write_instance(&self, xml: &mut XmlWriter, instance: &SentInstance) {
        let mut named_outputs = Vec::new();
        for (output, position) in instance.layout.outputs.iter().zip(0..) {
            let job = instance.job_name.clone();
            let name =
                OutputName { job, instance: instance.number, token: instance.upload_token, position }.to_string();
            xml.element("file_info", |xml| {
                xml.leaf("name", &name).leaf("max_nbytes", output.max_size).leaf("upload_url", self.context.upload_url);
                xml.flag("gzip_when_done", output.gzip_when_done);
                if let Some(key) = self.context.upload_key {
                    xml.block("xml_signature", &key.certify(&name, output.max_size));
                }
            });
            named_outputs.push((name, output));
        }
        xml.element("result", |xml| {
            xml.leaf("name", instance_name(&instance.job_name, instance.number))
                .leaf("wu_name", &instance.job_name)
                .leaf("report_deadline", instance.deadline.unix_seconds())
                .flag("report_immediately", !instance.layout.reported_later);
            write_version_identity(xml, &instance.version);
            let wrapper = instance.version.package.as_deref().and_then(Package::wrapped_by);
            let has_boinc_wrapper = matches!(wrapper, Some(WrapperKind::Boinc | WrapperKind::OlderBoinc));
            for (position, (name, output)) in named_outputs.iter().enumerate() {
                let is_stdout = has_boinc_wrapper && instance.layout.stdout.as_ref() == Some(&output.name);
                let open_name = if is_stdout { WrapperKind::STDOUT_FILE.into() } else { output.open_name(position) };
                xml.element("file_ref", |xml| {
                    write_file_ref(xml, name, &open_name, output.linked).flag("optional", output.optional);
                });
            }
        });
    }

    fn write_download(
        &mut self,
        xml: &mut XmlWriter,
        file: &Download,
        name: String,
        write_extra: impl FnOnce(&mut XmlWriter),
    ) {
        if self.written.insert(ReplyItem::File(name.clone())) {
            let downloads = self.context.download_url;
            xml.element("file_info", |xml| {
                xml.leaf("name", name).leaves("url", file.urls(downloads)).leaf("nbytes", file.size);
                if !file.md5.is_empty() {
                    xml.leaf("md5_cksum", &file.md5);
                }
                if let Some(physical) = &file.physical
                    && let Some(gzipped) = &physical.gzipped
                {
                    for url in &physical.urls {
                        xml.leaf("gzipped_url", format_args!("{url}.gz"));
                    }
                    if physical.urls.is_empty() {
                        xml.leaf("gzipped_url", download_url(downloads, &gzipped.sha256));
                    }
                    xml.leaf("gzipped_nbytes", gzipped.size);
                }
                write_extra(xml);
            });
        }
    }
}

fn write_download_ref<'x>(xml: &'x mut XmlWriter, name: &str, file: &Download) -> &'x mut XmlWriter {
    write_file_ref(xml, name, &file.name, file.is_linked())
}

/// Without `copy_file` the program finds a link in BOINC's own format, which only BOINC's library can follow.
fn write_file_ref<'x>(xml: &'x mut XmlWriter, name: &str, open_name: &str, linked: bool) -> &'x mut XmlWriter {
    xml.leaf("file_name", name).leaf("open_name", open_name).flag("copy_file", !linked)
}

fn write_version_identity(xml: &mut XmlWriter, version: &AppVersion) {
    xml.leaf("platform", &version.platform).leaf("version_num", version.number.0);
    if !version.plan_class.is_empty() {
        xml.leaf("plan_class", &version.plan_class);
    }
}
