//! Writes each target's seeds to `FOLDER/TARGET/`, and its dictionary to `FOLDER/TARGET.dict`.

use std::fs;
use std::path::PathBuf;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = PathBuf::from(std::env::args_os().nth(1).ok_or("usage: corpora FOLDER")?);
    for target in slabline_fuzz::TARGETS {
        let corpus = folder.join(target.name);
        fs::create_dir_all(&corpus)?;
        for (number, seed) in (target.seeds)().iter().enumerate() {
            fs::write(corpus.join(format!("seed-{number}")), seed)?;
        }
        let entry = |word: &Vec<u8>| {
            format!("\"{}\"\n", word.iter().map(|byte| format!("\\x{byte:02x}")).collect::<String>())
        };
        fs::write(corpus.with_extension("dict"), (target.words)().iter().map(entry).collect::<String>())?;
    }
    Ok(())
}
