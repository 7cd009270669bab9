//! Finds import cycles between the folders of a crate.

use super::{crate_table, product_sources};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use syn::visit::{self, Visit};
use syn::{ItemMod, ItemUse, UseTree};

/// A path from the crate's root, such as `["http", "api"]`.
type ItemPath = Vec<String>;

/// The paths that one source file names, as they are written.
#[derive(Default)]
struct Module {
    is_folder: bool,
    paths: Vec<ItemPath>,
    /// The path behind each name that a `use` brings in, and may re-export.
    imported: BTreeMap<String, ItemPath>,
}

impl Module {
    fn add_use(&mut self, prefix: &[String], tree: &UseTree) {
        let with = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
        let (name, path) = match tree {
            UseTree::Path(step) => return self.add_use(&with(&step.ident), &step.tree),
            UseTree::Group(group) => return group.items.iter().for_each(|item| self.add_use(prefix, item)),
            UseTree::Glob(_) => return self.paths.push(prefix.into()),
            UseTree::Name(leaf) => (&leaf.ident, with(&leaf.ident)),
            UseTree::Rename(leaf) => (&leaf.rename, with(&leaf.ident)),
        };
        self.imported.insert(name.to_string(), path.clone());
        self.paths.push(path);
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &ItemUse) {
        self.add_use(&[], &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.paths.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    /// Skips inline modules, which hold unit tests.
    fn visit_item_mod(&mut self, _: &ItemMod) {}
}

struct Crate(BTreeMap<ItemPath, Module>);

impl Crate {
    /// Takes each file's path below `src`, and its text.
    fn parse<'a>(files: impl IntoIterator<Item = (&'a Path, String)>) -> Crate {
        let parse = |(file, source): (&Path, String)| {
            let mut path: ItemPath = file.with_extension("").iter().map(|part| part.display().to_string()).collect();
            let is_folder = path.pop_if(|name| name == "mod" || name == "lib").is_some();
            let mut module = Module { is_folder, ..Module::default() };
            module.visit_file(&syn::parse_file(&source).unwrap());
            (path, module)
        };
        Crate(files.into_iter().map(parse).collect())
    }

    /// Returns the module that defines what `path` names in the module `from`, following re-exports.
    fn defining_module(&self, from: &[String], path: &[String]) -> ItemPath {
        let Some((first, rest)) = path.split_first() else { return from.into() };
        let child = [from, std::slice::from_ref(first)].concat();
        match first.as_str() {
            "crate" => self.defining_module(&[], rest),
            "super" => self.defining_module(&from[..from.len() - 1], rest),
            "self" => self.defining_module(from, rest),
            _ if self.0.contains_key(&child) => self.defining_module(&child, rest),
            _ => match self.0[from].imported.get(first).filter(|source| source[0] != *first) {
                Some(source) => self.defining_module(from, &[source, rest].concat()),
                None => from.into(),
            },
        }
    }

    /// Returns each pair of sibling folders that import each other, directly or through other siblings.
    fn cycles(&self) -> Vec<String> {
        let mut uses = BTreeMap::<ItemPath, BTreeSet<ItemPath>>::new();
        for (from, module) in &self.0 {
            for to in module.paths.iter().map(|path| self.defining_module(from, path)) {
                if let Some(fork) = from.iter().zip(&to).position(|(left, right)| left != right) {
                    uses.entry(from[..=fork].into()).or_default().insert(to[..=fork].into());
                }
            }
        }
        let reaches = |start: &ItemPath, goal: &ItemPath| {
            let mut seen = BTreeSet::new();
            let mut pending = vec![start];
            while let Some(module) = pending.pop() {
                pending.extend(uses.get(module).into_iter().flatten().filter(|&next| seen.insert(next)));
            }
            seen.contains(goal)
        };
        let folders = || uses.keys().filter(|&path| self.0[path].is_folder);
        let pairs = folders().flat_map(|left| folders().map(move |right| (left, right)));
        let cyclic = pairs.filter(|(left, right)| left < right && reaches(left, right) && reaches(right, left));
        cyclic.map(|(left, right)| format!("{} and {}", left.join("/"), right.join("/"))).collect()
    }
}

#[test]
fn no_two_folders_of_a_crate_import_each_other() {
    for row in crate_table() {
        let files = product_sources(&row.folder);
        let src = row.folder.join("src");
        let sources = files.iter().map(|file| (file.strip_prefix(&src).unwrap(), fs::read_to_string(file).unwrap()));
        assert_eq!(Crate::parse(sources).cycles(), [""; 0], "in {}", src.display());
    }
}

#[test]
fn a_cycle_is_found_through_a_re_export_and_a_third_module() {
    let check = |state: &str| {
        let files = [
            ("lib.rs", "pub use site::Page;"),
            ("api/mod.rs", "use crate::{state::State};"),
            ("site/mod.rs", "pub use page::Page;"),
            ("site/page.rs", "fn render() { super::super::api::call() }"),
            ("state.rs", state),
        ];
        Crate::parse(files.map(|(file, source)| (Path::new(file), source.to_owned()))).cycles()
    };
    assert_eq!(check("use crate::Page;"), ["api and site"]);
    assert_eq!(check("use std::fs;"), [""; 0]);
}
