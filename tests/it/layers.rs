//! The library's folders use only those before them.

use std::path::Path;

const LAYERS: [&str; 10] =
    ["units", "metric", "plan", "scenario", "kernel", "model", "engine", "live", "study", "report"];

/// Every path in a layer's code that starts at the crate's root, as its file and first name.
fn imports(layer: &str) -> Vec<(String, String)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("sim").join(layer);
    let files = walkdir::WalkDir::new(folder).into_iter().map(|entry| entry.unwrap().into_path());
    let mut imports = Vec::new();
    for file in files.filter(|file| file.extension().is_some_and(|it| it == "rs")) {
        let text = std::fs::read_to_string(&file).unwrap();
        let code = text.lines().filter(|line| !line.trim_start().starts_with("//"));
        for path in code.flat_map(|line| line.split("crate::").skip(1)) {
            let name = path.chars().take_while(|it| it.is_alphanumeric()).collect();
            imports.push((file.display().to_string(), name));
        }
    }
    imports
}

#[test]
fn a_layer_uses_only_those_before_it() {
    for (position, layer) in LAYERS.iter().enumerate() {
        for (file, used) in imports(layer) {
            assert!(LAYERS[..=position].contains(&used.as_str()), "{file} uses crate::{used}");
        }
    }
}

#[test]
fn the_engine_is_told_only_the_plan() {
    let imports: Vec<_> = ["kernel", "model", "engine"].into_iter().flat_map(imports).collect();
    assert!(imports.iter().any(|(_, used)| used == "plan"));
    assert_eq!(imports.iter().find(|(_, used)| used == "scenario"), None);
}
