"""A run as MLflow shows it while it goes on, in the embedded store and on a server."""

import signal

PROMISED_SECONDS = 10


def running(site):
    return site.trials("attributes.status = 'RUNNING' and tags.number = '2'")


def test_a_running_trial_is_shown_at_once_and_an_outage_loses_nothing(site, until):
    site.open_gate(0)
    driver = site.start_gated()
    try:
        (run,) = until(lambda: running(site), 120)
        site.open_gate(1)
        until(lambda: "epoch 1" in site.text(run, "output.log"), PROMISED_SECONDS)
        until(lambda: len(site.curve(run, "accuracy")) == 2, PROMISED_SECONDS)
        until(lambda: site.studies()[0].data.tags["progress"] == "2 of 5", PROMISED_SECONDS)
        assert site.studies()[0].info.status == "RUNNING"
        with site.outage():
            site.open_gate(2)
            assert any("the search goes on" in line for line in driver.stdout)
        until(lambda: len(site.curve(run, "progress")) == 3)
        site.open_gate(3)
        output = driver.communicate()[0]
    finally:
        driver.kill()
    assert driver.returncode == 0
    assert "MLflow: http" in output
    site.assert_true_copy()
    assert site.client.get_run(run.info.run_id).info.status == "FINISHED"
    assert site.curve(run, "progress") == [(n, 1 / (n + 1)) for n in range(4)]
    assert site.curve(run, "accuracy") == [(n, n / 10) for n in range(4)]
    assert site.text(run, "output.log").count("epoch") == 4


def test_a_killed_run_leaves_nothing_running(site, until):
    driver = site.start_gated()
    try:
        until(lambda: running(site), 120)
    finally:
        driver.send_signal(signal.SIGKILL)
        driver.communicate()
    until(lambda: site.studies()[0].info.status == "KILLED")
    assert not running(site)
    site.sync()  # which must not take the live.json that is left for the truth
    site.assert_true_copy()
