//! Turns each hang of `PAGES` into modules: its program, and that program with its cure.
//!
//! A hang is a `rust,no_run` block, then a `text` block with its report, then a `diff` block.

use std::fmt::Write;
use std::path::PathBuf;
use std::{env, error::Error, fs};

const PAGES: [&str; 2] = ["../../docs/hangs.md", "more-hangs.md"];

fn main() -> Result<(), Box<dyn Error>> {
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    let mut text = String::new();
    for page in PAGES {
        println!("cargo::rerun-if-changed={page}");
        text += &fs::read_to_string(page)?;
    }
    let mut blocks = text.split("```").skip(1).step_by(2);
    let (mut modules, mut cases) = (String::new(), String::new());
    let mut number = 0;
    while let Some(program) = blocks.find_map(|block| block.strip_prefix("rust,no_run\n")) {
        let mut next = |language| {
            let block = blocks.next().and_then(|it| it.strip_prefix(language));
            block.ok_or(format!("a hang lacks its {language:?} block"))
        };
        let (report, cure) = (next("text\n")?, next("diff\n")?);
        // The tests bring their own runtime. Every line keeps its number.
        let program = program.replace("#[tokio::main]\n", "\npub(crate) ");
        number += 1;
        let path = |name| out_dir.join(format!("{name}_{number}.rs"));
        for (name, source) in [("hang", &program), ("cure", &apply(cure, &program)?)] {
            fs::write(path(name), source)?;
            writeln!(modules, "#[path = {:?}] mod {name}_{number};", path(name))?;
        }
        let file = path("hang");
        writeln!(
            cases,
            "Case {{ hang: || Box::pin(hang_{number}::main()), file: {file:?}, report: {report:?}, \
             cure: || Box::pin(cure_{number}::main()) }},"
        )?;
    }
    let source = format!("{modules}const CASES: [Case; {number}] = [{cases}];");
    Ok(fs::write(out_dir.join("cases.rs"), source)?)
}

/// Applies a diff of one hunk.
fn apply(diff: &str, program: &str) -> Result<String, String> {
    let without = |sign| {
        let lines = diff.lines().filter(|line| !line.starts_with(sign));
        lines
            .flat_map(|line| [&line[1..], "\n"])
            .collect::<String>()
    };
    let (old, new) = (without('+'), without('-'));
    match program.matches(&old).count() {
        1 => Ok(program.replace(&old, &new)),
        count => Err(format!("this cure fits in {count} places:\n{diff}")),
    }
}
