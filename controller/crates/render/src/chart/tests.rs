use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;
use tar::EntryType;

use super::*;
use crate::testing::{CHART_YAML, chart, render_with};

/// A tar file whose names are written as they are, which the builder would refuse for some.
fn tar(entries: &[(&str, EntryType, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, kind, data) in entries {
        let mut header = tar::Header::new_old();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(*kind);
        header.set_size(data.len() as u64);
        header.set_cksum();
        builder.append(&header, *data).unwrap();
    }
    builder.into_inner().unwrap()
}

fn gzip(data: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(data).unwrap();
    encoder.finish().unwrap()
}

fn packed_with(name: &str, kind: EntryType, data: &[u8]) -> Vec<u8> {
    gzip(&tar(&[("c/Chart.yaml", EntryType::Regular, CHART_YAML.as_bytes()), (name, kind, data)]))
}

fn refusal(archive: &[u8]) -> String {
    Chart::from_archive(archive).unwrap_err().to_string()
}

#[test]
fn an_archive_loses_its_top_folder_and_byte_order_marks() {
    for name in ["c/files/a", "other/./files//a", r"c\files\a", "c/x/../files/a"] {
        let padded =
            [packed_with(name, EntryType::Regular, b"\xef\xbb\xbftext"), vec![0; 100]].concat();
        assert_eq!(
            Chart::from_archive(&padded).unwrap().file("files/a"),
            Some(b"text".as_slice()),
            "{name}"
        );
    }
}

#[test]
fn paths_that_leave_the_chart_and_links_are_refused() {
    for name in ["c/../a", "c/x/../../a", "c//etc/passwd", r"c\..\a", "c/c:/a", "a"] {
        assert!(refusal(&packed_with(name, EntryType::Regular, b"")).contains("outside"), "{name}");
    }
    for kind in [EntryType::Symlink, EntryType::Link, EntryType::Fifo] {
        assert!(refusal(&packed_with("c/a", kind, b"")).contains("link"));
    }
}

#[test]
fn the_size_limit_counts_subcharts_too() {
    assert!(
        refusal(&packed_with("c/a", EntryType::Regular, &vec![0; MAX_FILE_BYTES + 1]))
            .contains("5 MiB")
    );
    // Zeros after the end of the tar file are unpacked like anything else.
    let heavy =
        [packed_with("c/a", EntryType::Regular, b""), gzip(&vec![0; 1 << 20]).repeat(60)].concat();
    let file = |name: &str, data: &[u8]| File { name: name.into(), data: data.into() };
    let mut files = vec![file("Chart.yaml", CHART_YAML.as_bytes()), file("charts/a.tgz", &heavy)];
    assert!(Chart::from_files(files.clone()).unwrap().weight() > 60 << 20);
    files.push(file("charts/b.tgz", &heavy));
    assert!(Chart::from_files(files).unwrap_err().to_string().contains("100 MiB"));
}

#[test]
fn files_and_nesting_are_bounded() {
    let empty = File { name: "a".into(), data: Vec::new() };
    assert!(
        Chart::from_files(vec![empty; MAX_FILES + 1])
            .unwrap_err()
            .to_string()
            .contains("50000 files")
    );
    let wrap = |inner: Vec<u8>, _| packed_with("c/charts/c.tgz", EntryType::Regular, &inner);
    assert!(
        refusal(&(0..21).fold(packed_with("c/a", EntryType::Regular, b""), wrap))
            .contains("nested more than 20")
    );
}

#[test]
fn aliases_cannot_multiply_subcharts_without_end() {
    let aliases: String =
        (0..30).map(|n| format!("- {{name: c, version: '*', alias: a{n}}}\n")).collect();
    let metadata = format!("{CHART_YAML}dependencies:\n{aliases}");
    let names: Vec<_> =
        (0..6).map(|depth| format!("{}Chart.yaml", "charts/c/".repeat(depth))).collect();
    let files: Vec<_> = names.iter().map(|name| (name.as_str(), metadata.as_str())).collect();
    let error = render_with(&chart(&files), "", |_| {}).unwrap_err().to_string();
    assert!(error.contains("budget"), "{error}");
}

#[test]
fn an_import_into_itself_ends_with_an_error() {
    let imports = "[{child: m, parent: x}, {child: m, parent: x.again}]";
    let metadata =
        format!("{CHART_YAML}dependencies: [{{name: c, version: '*', import-values: {imports}}}]");
    let chart = chart(&[
        ("Chart.yaml", &metadata),
        ("charts/c/Chart.yaml", CHART_YAML),
        ("charts/c/values.yaml", "m: {k: 1}"),
    ]);
    assert!(render_with(&chart, "", |_| {}).unwrap_err().to_string().contains("contains itself"));
}

#[test]
fn a_later_import_changes_an_imported_map_unless_it_was_empty() {
    let imports = "[{child: a, parent: x}, {child: b, parent: x}]";
    let metadata =
        format!("{CHART_YAML}dependencies: [{{name: c, version: '*', import-values: {imports}}}]");
    for (before, after) in [("{}", json!({})), ("{j: 1}", json!({"j": 1, "k": 2}))] {
        let values = format!("a: {before}\nb: {{k: 2}}");
        let chart = chart(&[
            ("Chart.yaml", &metadata),
            ("charts/c/Chart.yaml", CHART_YAML),
            ("charts/c/values.yaml", &values),
        ]);
        assert_eq!(chart.to_record_for(&Values::default()).unwrap()["values"]["c"]["a"], after);
    }
}

#[test]
fn the_record_lists_enabled_dependencies_and_gathers_their_defaults() {
    let dependencies = "dependencies: [{name: c, version: '*', alias: db}, {name: c, version: '*', condition: more}]";
    let chart = chart(&[
        ("Chart.yaml", &format!("{CHART_YAML}appVersion: 1.10\n{dependencies}")),
        ("values.yaml", "more: false"),
        ("templates/a", "hi"),
        ("charts/c/Chart.yaml", CHART_YAML),
        ("charts/c/values.yaml", "port: 80"),
    ]);
    let dependencies =
        json!([{"name": "db", "version": "*", "repository": "", "enabled": true, "alias": "db"}]);
    let expected = json!({
        "metadata": {"name": "c", "version": "1.0.0", "apiVersion": "v2", "appVersion": "1.1", "dependencies": dependencies},
        "lock": null,
        "templates": [{"name": "templates/a", "data": "aGk="}],
        "values": {"more": false, "db": {"port": 80, "global": {}}},
        "schema": null,
        "files": [],
    });
    assert_eq!(chart.to_record_for(&Values::default()).unwrap(), expected);
}

#[test]
fn ignore_rules_follow_helm() {
    let mut ignore =
        Ignore::parse("\u{feff}*.bak\r\n# c\r\n/top\r\nbuild/\r\ndocs/[^a-c]?\r\n".as_bytes())
            .unwrap();
    for (path, is_dir, ignored) in [
        ("a/b.bak", false, true),
        ("top", false, true),
        ("a/top", false, false),
        ("a/build", true, true),
        ("a/build", false, false),
        ("docs/dé", false, true),
        ("docs/bé", false, false),
        ("templates/.swp", false, true),
    ] {
        assert_eq!(ignore.ignores(path, is_dir).unwrap(), ignored, "{path}");
    }
    assert!(Ignore::parse(b"a\n**/b").unwrap_err().to_string().contains("line 2"));
    assert!(
        !path_matches(&"*a".repeat(200), &format!("{}b", "a".repeat(1000)))
            && !path_matches("*", "a/b")
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_cut_archive_never_gives_a_cut_file(length in 0..2600_usize) {
        let whole = tar(&[("c/Chart.yaml", EntryType::Regular, CHART_YAML.as_bytes()), ("c/a", EntryType::Regular, &[7; 600])]);
        if let Ok(chart) = Chart::from_archive(&gzip(&whole[..length])) {
            prop_assert!(chart.file("a").is_none_or(|data| data == [7; 600]));
        }
        let packed = gzip(&whole);
        prop_assert!(Chart::from_archive(&packed[..length % packed.len()]).is_err());
    }
}

#[test]
fn an_archive_may_be_several_gzip_streams_of_any_sizes() {
    let whole = tar(&[("c/Chart.yaml", EntryType::Regular, CHART_YAML.as_bytes())]);
    for cut in [0, 1, 520, whole.len() / 2, whole.len() - 1, whole.len()] {
        let packed = [gzip(&whole[..cut]), gzip(&whole[cut..]), b"tail".to_vec()].concat();
        for packed in [&packed[..packed.len() - 4], &packed] {
            let chart = Chart::from_archive(packed).unwrap();
            assert_eq!(chart.file("Chart.yaml"), Some(CHART_YAML.as_bytes()), "{cut}");
        }
    }
}

#[test]
fn a_lock_may_list_an_empty_dependency() {
    let loaded = chart(&[("Chart.lock", "dependencies: [null, {name: a}]")]);
    let lock = serde_json::to_value(&loaded.lock).unwrap();
    assert_eq!(lock["dependencies"].as_array().map(Vec::len), Some(1));
}

#[test]
fn a_commit_that_reads_as_a_huge_number_becomes_what_helm_makes_of_it() {
    let loaded = chart(&[("Chart.yaml", &format!("{CHART_YAML}appVersion: 1234e56"))]);
    assert_eq!(loaded.metadata().app_version, "+Inf");
}

#[test]
fn partials_of_one_name_are_shared_only_if_they_are_equal() {
    let subchart = |name| CHART_YAML.replace("name: c", &format!("name: {name}"));
    let loaded = chart(&[
        ("templates/_h", "{{ define `one` }}1{{ end }}"),
        ("templates/NOTES.txt", "{{ include `one` . }}{{ include `two` . }}"),
        ("charts/a/Chart.yaml", &subchart("a")),
        ("charts/a/templates/_h", "{{ define `one` }}1{{ end }}"),
        ("charts/b/Chart.yaml", &subchart("b")),
        ("charts/b/templates/_h", "{{ define `two` }}2{{ end }}"),
    ]);
    assert_eq!(render_with(&loaded, "", |_| {}).unwrap().notes, "12");
    let text = |chart: &Chart| chart.templates[0].text().as_ptr();
    assert_eq!(text(&loaded), text(&loaded.subcharts[0]));
}
