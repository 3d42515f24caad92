//! Checks generated keys, certificates and hashes with OpenSSL and Perl's `crypt`, and against Helm's.

use std::fs;
use std::process::Command;

use hrr_testbed::Programs;
use tempfile::TempDir;

use super::engines;

/// A folder with the parts of a template's output, which are separated by `|`, as files named `0`, `1` and so on.
struct Files(TempDir);

impl Files {
    fn new(output: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for (index, part) in output.replace(r"\n", "\n").split('|').enumerate() {
            fs::write(folder.path().join(index.to_string()), part).unwrap();
        }
        Self(folder)
    }

    fn render(template: &str) -> Self {
        Self::new(&engines::ours("", template).unwrap())
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn run(&self, command: &str) -> String {
        let (program, args) = command.split_once(' ').unwrap();
        let run =
            Command::new(program).args(args.split(' ')).current_dir(&self.0).output().unwrap();
        assert!(run.status.success(), "{command}: {}", String::from_utf8_lossy(&run.stderr));
        String::from_utf8(run.stdout).unwrap()
    }

    /// A template expression for a file's text.
    fn constant(&self, name: &str) -> String {
        format!("{:?}", self.read(name))
    }
}

#[test]
#[ignore = "needs OpenSSL"]
fn every_kind_of_private_key_is_valid() {
    for (kind, label, description) in [
        ("rsa", "RSA PRIVATE KEY", "4096 bit"),
        ("dsa", "DSA PRIVATE KEY", "2048 bit"),
        ("ecdsa", "EC PRIVATE KEY", "P-256"),
        ("ed25519", "PRIVATE KEY", "ED25519"),
    ] {
        let files = Files::render(&format!("{{{{ genPrivateKey {kind:?} }}}}"));
        assert!(files.read("0").starts_with(&format!("-----BEGIN {label}-----\n")));
        let report = files.run("openssl pkey -in 0 -check -text -noout");
        assert!(report.contains("Key is valid") && report.contains(description), "{report}");
    }
}

#[test]
#[ignore = "needs OpenSSL"]
fn a_signed_certificate_verifies_under_any_authority() {
    let own = Files::render(r#"{{ $ca := genCA "root" 2 }}{{ $ca.Cert }}|{{ $ca.Key }}"#);
    let foreign = ["rsa:3072", "ec -pkeyopt ec_paramgen_curve:P-384", "ec -pkeyopt ec_paramgen_curve:P-521", "ed25519"].map(|kind| {
        let files = Files::new("");
        files.run(&format!("openssl req -x509 -newkey {kind} -nodes -subj /DC=a/DC=b/OU=c/OU=d/CN=root -out 0 -keyout 1"));
        files
    });
    for authority in foreign.iter().chain([&own]) {
        let files = Files::render(&format!(
            r#"{{{{ $ca := buildCustomCert (b64enc {}) (b64enc {}) }}}}
            {{{{- $leaf := genSignedCert "leaf" (list "192.0.2.1") (list "*.example.invalid") 1 $ca }}}}
            {{{{- $ca.Cert }}}}|{{{{ $leaf.Cert }}}}|{{{{ $leaf.Key }}}}"#,
            authority.constant("0"),
            authority.constant("1"),
        ));
        files.run("openssl verify -CAfile 0 -purpose sslserver -verify_hostname a.example.invalid -verify_ip 192.0.2.1 1");
        assert_eq!(
            files.run("openssl x509 -in 1 -pubkey -noout"),
            files.run("openssl pkey -in 2 -check -pubout").replace("Key is valid\n", "")
        );
    }
}

#[test]
#[ignore = "needs Helm and OpenSSL"]
fn certificates_differ_from_helms_only_in_serial_time_and_signature() {
    let helm = Programs::get().unwrap().helm;
    let keys = Files::render(
        r#"{{ (genCA "" 1).Key }}|{{ genPrivateKey "ecdsa" }}|{{ genPrivateKey "ed25519" }}"#,
    );
    for (authority, leaf) in [("0", "1"), ("1", "2"), ("2", "0")] {
        let template = format!(
            r#"{{{{ $ca := genCAWithKey "root_é" 36500 {} }}}}{{{{ $key := {} }}}}{{{{ $ca.Cert }}}}
            {{{{- $leaf := genSignedCertWithKey "leaf" (list "::ffff:192.0.2.1" "2001:db8::1") (list "a" "") 1 $ca $key }}}}|
            {{{{- $leaf.Cert }}}}|{{{{ (genSelfSignedCertWithKey "" nil (list "b") -1 $key).Cert }}}}|{{{{ $leaf.Key }}}}"#,
            keys.constant(authority),
            keys.constant(leaf),
        );
        let theirs =
            engines::helm(&helm, "", [(0, template.as_str())].into()).remove(&0).unwrap().unwrap();
        let both = [Files::render(&template), Files::new(&theirs)];
        let [ours, theirs] = both.map(|files| {
            let options =
                "-text -noout -nameopt show_type,utf8 -certopt no_serial,no_validity,no_sigdump";
            let described = ["0", "1", "2"].map(|name| {
                let dates = files.run(&format!(
                    "openssl x509 -in {name} -noout -startdate -enddate -dateopt iso_8601"
                ));
                let [start, end] = [0, 1].map(|line| {
                    dates
                        .lines()
                        .nth(line)
                        .unwrap()
                        .split_once('=')
                        .unwrap()
                        .1
                        .parse::<jiff::Timestamp>()
                        .unwrap()
                });
                (
                    files.run(&format!("openssl x509 -in {name} {options}")),
                    end.duration_since(start).as_secs().saturating_add(30).div_euclid(60),
                )
            });
            (described, files.read("3"))
        });
        assert_eq!(ours, theirs);
    }
}

#[test]
#[ignore = "needs OpenSSL and Perl"]
fn password_hashes_and_ciphertexts_are_readable_elsewhere() {
    let files =
        Files::render(r#"{{ bcrypt "secret" }}|{{ encryptAES "k" "some longer plain text" }}"#);
    let hash = files.read("0");
    assert!(hash.starts_with("$2a$10$"));
    assert_eq!(files.run(&format!("perl -e print(crypt('secret',shift)) {hash}")), hash);

    // In CBC mode a wrong IV spoils only the first block, which here is the real IV.
    files.run(&format!(
        "openssl enc -d -aes-256-cbc -a -A -K {:0<64} -iv {:032} -in 1 -out plain",
        "6b", 0
    ));
    assert_eq!(&fs::read(files.0.path().join("plain")).unwrap()[16..], b"some longer plain text");
}
