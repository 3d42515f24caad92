//! `hrr status`, `reconcile`, `suspend` and `resume`.

use std::process::Stdio;

use crate::support::*;

#[test]
fn commands_take_a_context_and_complete_in_a_shell() {
    let t = Test::new();
    t.install("app", &chart("1.0.0", &[&config_map("app", "1")]), json!({})).wait_ready(1);

    assert_mentions(&t.hrr("status app --context testbed").ok(), &["Ready"]);
    assert_mentions(&t.hrr("status app --context other").fails(), &["other"]);
    let script = Ran::of(std::process::Command::new(HRR).args(["completion", "bash"])).ok();
    assert_mentions(&script, &["approve", "--context"]);
}

#[test]
fn commands_obey_the_proxy_variables() {
    let t = Test::new();
    t.install("app", &chart("1.0.0", &[&config_map("app", "1")]), json!({})).wait_ready(1);
    let closed = hrr_testbed::Port::reserve().must();
    let status = |exempt: &str| {
        let mut command = t.command(HRR.as_ref(), "status app");
        Ran::of(command.env("HTTPS_PROXY", format!("http://{closed}")).env("NO_PROXY", exempt))
    };

    assert_mentions(&status("127.0.0.1").ok(), &["Ready"]);
    assert_mentions(&status("example.com").fails(), &["tunnel"]);
}

#[test]
fn status_says_why_a_release_is_not_ready_and_what_to_do() {
    let t = Test::new();
    let app =
        |version, image| chart(version, &[&config_map("app", "1"), &deployment("web", image)]);
    let release = t.install("app", &app("1.0.0", "web:1"), json!({"drift": {"mode": "Report"}}));
    release.wait_ready(1);
    assert_mentions(
        &t.hrr("status hrr/app").ok(),
        &["app  Ready for", &t.repository.url(), "Install complete"],
    );

    release.upgrade(&app("2.0.0", "testbed/pull-error")).wait_revision(2);
    t.patch("ConfigMap", "app", json!({"data": {"value": "edited"}}));
    release.wait_condition("Drifted", "True");
    release.wait(|resource| resource["status"]["objects"].to_string().contains("ImagePullBackOff"));
    let screen = t.hrr("status app").ok();
    assert_mentions(
        &screen,
        &[
            "Not ready",
            "ImagePullBackOff",
            "drifted: ",
            "2  deployed    app 2.0.0",
            "1  superseded  app 1.0.0",
            &format!("kubectl describe deployment.apps web -n {}", t.ns),
            "drift.mode: Repair",
        ],
    );
    assert!(screen.lines().count() <= 24 && !screen.contains('\x1b'), "{screen}");
    let report = t.hrr("status app -o json").json();
    assert_eq!(
        json!([report["ready"], report["revision"], report["history"][1]["status"]]),
        json!([false, 2, "superseded"])
    );
    assert_mentions(&t.hrr("reconcile app --wait --timeout 1s").fails(), &["timed out"]);
}

#[test]
fn suspend_resume_and_reconcile_wait_for_their_effect() {
    let t = Test::new();
    let app = |version| chart(version, &[&config_map("app", "{{ .Chart.Version }}")]);
    let release =
        t.install("app", &app("1.0.0"), json!({"source": {"repository": {"version": "*"}}}));
    release.wait_ready(1);
    let deployed = || t.value("app");

    t.repository.add(&app("2.0.0")).must();
    assert_mentions(&t.hrr("reconcile app --wait").ok(), &["ready at revision 2"]);
    assert_eq!(deployed(), "2.0.0");

    let suspended = t.hrr("suspend app --wait -o json").json();
    assert_eq!(condition(&suspended, "Suspended")["status"], "True");
    release.upgrade(&app("3.0.0"));
    assert_mentions(&t.hrr("reconcile app --wait").fails(), &["suspended"]);
    assert_mentions(&t.hrr("status app").ok(), &["Suspended", "hrr resume app"]);
    assert_eq!(deployed(), "2.0.0");
    t.hrr("resume app --wait --context testbed").ok();
    assert_eq!(deployed(), "3.0.0");

    release.change(json!({"values": "a: ["}));
    assert_mentions(&t.hrr("reconcile app --wait").fails(), &["RenderFailed", "spec.values"]);
    assert_mentions(&t.hrr("suspend absent").fails(), &["has no HelmRenderedRelease absent"]);
}

#[test]
fn output_honours_no_color_and_a_closed_pipe() {
    let t = Test::new();
    t.install("app", &chart("1.0.0", &[&config_map("app", "1")]), json!({})).wait_ready(1);
    let status = || t.command(HRR.as_ref(), "status app");
    assert!(Ran::of(status().env("CLICOLOR_FORCE", "1")).ok().contains('\x1b'));
    assert!(
        !Ran::of(status().env("CLICOLOR_FORCE", "1").env("NO_COLOR", "1")).ok().contains('\x1b')
    );

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let closed = Ran::of(status().stdout(Stdio::from(writer)));
    assert_eq!((closed.code, closed.stderr.as_str()), (Some(0), ""));
}
