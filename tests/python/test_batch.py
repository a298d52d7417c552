"""`glovebox batch` on a shared daemon. tests/deploy/test_fleet.py has it with VMs."""

import json
import os
import pty
import signal
import subprocess

import pytest

PATCH = "--- a/add.py\n+++ b/add.py\n@@ -1,2 +1,2 @@\n def add(a, b):\n"
PATCH += "-    return a - b\n+    return a + b\n"
CHECK = "python3 -Bc 'import add; assert add.add(2, 2) == 4'"


def command(folder, jobs, *flags):
    lines = [job if isinstance(job, str) else json.dumps({"repo": "repo"} | job) for job in jobs]
    (folder / "jobs.jsonl").write_bytes(("\ufeff" + "\r\n\r\n".join(lines)).encode())
    return ["glovebox", "batch", folder / "jobs.jsonl", "--out", folder / "out", *flags]


def batch(folder, jobs, *flags):
    return subprocess.run(command(folder, jobs, *flags), capture_output=True, text=True)


def result(folder, name):
    return json.loads((folder / "out" / name / "result.json").read_text())


def sessions(task):
    rows = subprocess.check_output(["glovebox", "list"], text=True).splitlines()
    return [row.split("\t") for row in rows if f"\t{task}." in row]


def test_each_job_gets_its_verdict_and_only_unfinished_ones_run_again(repo):
    folder = repo.parent
    jobs = [
        {"id": "fixed", "apply": "fix.patch", "command": CHECK},
        {"id": "broken", "command": f"echo $A > new; {CHECK}", "env": {"A": "$(a) b"}},
        {"id": "slow", "command": ["sleep", 600], "timeout": 1, "rev": "HEAD"},
    ]
    first = batch(folder, jobs, "--jobs", "3")
    assert (first.returncode, first.stdout) == (1, "3 jobs: 0 passed, 2 failed, 1 refused\n")
    assert result(folder, "fixed")["reason"] == "PATH_NOT_FOUND"
    assert result(folder, "slow")["outcome"] == "OUTCOME_TIMED_OUT"
    assert "+$(a) b\n" in (folder / "out/broken/patch").read_text()
    assert "AssertionError" in (folder / "out/broken/stderr").read_text()

    (folder / "fix.patch").write_text(PATCH)
    jobs[2]["command"] = "true"
    second = batch(folder, jobs, "--json")
    assert second.returncode == 0
    counts = {"jobs": 3, "passed": 2, "failed": 1, "refused": 0, "infrastructure": 0}
    assert json.loads(second.stdout) == counts
    assert sorted(path.name for path in folder.glob("out/.earlier/*")) == ["fixed.1", "slow.1"]


def test_a_job_whose_session_is_lost_is_tried_again_and_an_interruption_leaves_none(
    repo, eventually
):
    folder = repo.parent
    argv = command(folder, [{"id": "lost", "command": "sleep 600"}], "--attempts", "2")
    for ending in ("closed", signal.SIGINT, signal.SIGKILL):
        with subprocess.Popen(argv, start_new_session=True) as running:
            for _ in range(2 if ending == "closed" else 1):
                eventually(lambda: [row for row in sessions("lost") if row[2] == "1 running"])
                if ending == "closed":
                    subprocess.run(["glovebox", "close", sessions("lost")[0][0]], check=True)
                else:
                    assert (
                        "another batch"
                        in subprocess.run(argv, capture_output=True, text=True).stderr
                    )
                    os.killpg(running.pid, ending)  # As a terminal does.
        eventually(lambda: not sessions("lost"))
        if ending == "closed":
            found = result(folder, "lost")
            assert (running.returncode, found["status"], found["attempts"]) == (
                1,
                "infrastructure",
                2,
            )
        else:
            assert not (folder / "out/lost/result.json").exists()
            eventually((folder / "out/lost/audit.jsonl").exists)


def test_a_verdict_outlasts_a_patch_that_is_too_large(repo):
    job = {"id": "big", "command": "seq 9999 > core; echo ok", "max_bytes": "1K"}
    assert batch(repo.parent, [job]).stdout == "1 job: 1 passed, 0 failed\n"
    assert "core" in result(repo.parent, "big")["patch_error"]
    assert len(result(repo.parent, "big")["audit_head"]) == 64
    assert (repo.parent / "out/big/stdout").read_text() == "ok\n"


def test_a_job_gives_up_its_place_on_the_daemon_when_it_ends(repo):
    assert batch(repo.parent, [{"id": "brief", "command": "true"}]).returncode == 0
    record = json.loads((repo.parent / "out/brief/audit.jsonl").read_text().splitlines()[0])
    asked = ["glovebox", "job", "--task-id", record["task_id"]]
    assert "JOB_NOT_FOUND" in subprocess.run(asked, capture_output=True, text=True).stderr


def test_under_nohup_it_outlasts_a_hang_up(repo, eventually):
    argv = ["nohup", *command(repo.parent, [{"id": "kept", "command": "sleep 2"}])]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as running:
        eventually(lambda: sessions("kept"))
        running.send_signal(signal.SIGHUP)
        assert running.communicate()[0] == "1 job: 1 passed, 0 failed\n"


def test_a_terminal_gets_a_bar_that_is_gone_at_the_end(repo):
    jobs = [{"id": name, "command": name} for name in ("true", "false")]
    screen, terminal = pty.openpty()
    subprocess.run(command(repo.parent, jobs, "--jobs=1"), stderr=terminal, check=True)
    os.write(terminal, b"END")
    shown = b""
    while not shown.endswith(b"END"):
        shown += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b"[##########..........] 1/2, 1 running" in shown
    assert b"\r\x1b[Kglovebox: false: failed\r\n" in shown
    assert shown.endswith(b"2/2, 0 running\r\x1b[KEND")


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--memory=512M", "raise --memory"),
        ("--vm-image=absent", "no VM image"),
        ("--image=a", "'a'"),
    ],
)
def test_flags_that_can_give_no_worker_are_not_blamed_on_the_jobs(tmp_path, flag, words):
    jobs = [{"id": name, "command": "true", "image": "jobs.jsonl"} for name in "abc"]
    done = batch(tmp_path, jobs, "--vm", f"--home={tmp_path}/home", flag)
    assert done.returncode == 1 and words in done.stderr
    assert not list(tmp_path.glob("out/*/result.json"))


@pytest.mark.parametrize(
    ("job", "words"),
    [
        ('{"id": "b",', "one whole JSON object"),
        ('{"id": "b", "command": "false", "command": "true"}', "twice"),
        ({"id": "../b", "command": "true"}, '"id"'),
        ({"id": "A", "command": "true"}, "line 1 has the id"),
        ({"id": "b"}, '"command"'),
        ({"id": "b", "command": "true", "gti": False}, "no key 'gti'"),
        ({"id": "b", "command": "true", "timeout": "soon"}, "soon"),
        ({"id": "b", "command": "true", "patch": "x"}, '"apply"'),
        ({"id": "b", "command": "true", "image": "absent.tar"}, "absent.tar"),
    ],
)
def test_a_bad_line_is_named_before_any_job_runs(tmp_path, job, words):
    done = batch(tmp_path, [{"id": "a", "command": "true"}, job])
    assert done.returncode == 1
    assert "jobs.jsonl:3: " in done.stderr and words in done.stderr
    assert not (tmp_path / "out").exists()
