//! What a packed conda environment tells the wrapper, in a file at its top. The server writes it.

use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'%');
const MODES: [(PrefixMode, &str); 3] =
    [(PrefixMode::Text, "text"), (PrefixMode::Binary, "binary"), (PrefixMode::Launcher, "launcher")];

#[derive(Debug, Default, PartialEq, Eq)]
pub struct CondaManifest {
    /// The files that must be told where the environment is.
    pub relocations: Vec<Relocation>,
    /// The environment variables that the packages and the environment's file ask for.
    pub variables: Vec<(String, String)>,
    /// The scripts that finish the packages' installation, in the order in which they run.
    pub link_scripts: Vec<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Relocation {
    pub path: String,
    /// The text in the file that stands for the environment's path, which conda calls its prefix.
    pub placeholder: String,
    pub mode: PrefixMode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PrefixMode {
    Text,
    /// The placeholder is in strings that end with a zero byte, and the file must keep its length.
    Binary,
    /// The file is a Windows program that starts a Python script, and has a `#!` line near its end.
    Launcher,
}

impl CondaManifest {
    pub const FILE: &str = ".muster/manifest";

    /// Each line is a keyword and its values, which are percent-encoded.
    pub fn to_text(&self) -> String {
        let mut text = String::new();
        let mut add_line = |words: &[&str]| {
            let words: Vec<_> = words.iter().map(|word| utf8_percent_encode(word, ESCAPED).to_string()).collect();
            text += &(words.join(" ") + "\n");
        };
        for (mode, keyword) in MODES {
            let files = self.relocations.iter().filter(|file| file.mode == mode);
            files.for_each(|file| add_line(&[keyword, &file.path, &file.placeholder]));
        }
        self.variables.iter().for_each(|(name, value)| add_line(&["variable", name, value]));
        self.link_scripts.iter().for_each(|path| add_line(&["link-script", path]));
        text
    }

    pub fn parse(text: &str) -> Option<CondaManifest> {
        let mut manifest = CondaManifest::default();
        for line in text.lines() {
            let mut words = line.split(' ').map(|word| percent_decode_str(word).decode_utf8_lossy().into_owned());
            match words.next()?.as_str() {
                "variable" => manifest.variables.push((words.next()?, words.next()?)),
                "link-script" => manifest.link_scripts.push(words.next()?),
                keyword => {
                    let (mode, _) = MODES.into_iter().find(|(_, name)| *name == keyword)?;
                    manifest.relocations.push(Relocation { path: words.next()?, placeholder: words.next()?, mode });
                }
            }
        }
        Some(manifest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_survives() {
        let manifest = CondaManifest {
            relocations: vec![Relocation {
                path: "a b/é".into(),
                placeholder: "C:\\%".into(),
                mode: PrefixMode::Binary,
            }],
            variables: vec![("A".into(), "1\n2".into()), ("EMPTY".into(), String::new())],
            link_scripts: vec!["bin/.a-post-link.sh".into()],
        };
        assert_eq!(CondaManifest::parse(&manifest.to_text()), Some(manifest));
    }
}
