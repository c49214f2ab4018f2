"""What a worker does when its group's offsets, or the topic under them, change. On real Kafka."""

import json
import signal

import pytest
from confluent_kafka import TopicPartition

from support.fleet import RESULT, Fleet, make_jobs, wait_for

JOBS = make_jobs(40, (1,))


@pytest.fixture
def fleet(millrace, tiny_model, kafka, tmp_path):
    with Fleet(millrace, tiny_model, kafka, tmp_path) as fleet:
        fleet.create("jobs", 1)
        yield fleet


def send(fleet, jobs):
    fleet.send({"value": json.dumps(job)} for job in jobs)


def work_until_done(fleet):
    worker = fleet.start()
    fleet.wait_until_done()
    worker.stop()
    return worker.log()


def check_answered(fleet, jobs):
    assert sorted(RESULT.decode(m)["id"] for m in fleet.read("results")) == sorted(job["id"] for job in jobs)


def test_another_programs_commit_is_followed_and_a_newer_releases_is_refused(fleet):
    send(fleet, JOBS[:3])
    fleet.commit(1, "millrace:2:1")
    worker = fleet.start()
    assert worker.process.wait() == 1
    assert "upgrade this worker" in worker.log()

    fleet.commit(1, "theirs")
    assert "another program" in work_until_done(fleet)
    check_answered(fleet, JOBS[1:3])


def test_lost_offsets_answer_no_job_again_and_an_operators_reset_does(fleet):
    """Deleting the group leaves what a week without workers does."""
    send(fleet, JOBS[:10])
    work_until_done(fleet)
    fleet.admin.delete_consumer_groups([fleet.prefix])[fleet.prefix].result()
    send(fleet, JOBS[10:20])
    assert "work goes on from its copy, at 11" in work_until_done(fleet)
    check_answered(fleet, JOBS[:20])

    fleet.commit(7, "")
    work_until_done(fleet)
    check_answered(fleet, JOBS[:20] + JOBS[7:20])


def test_a_topic_that_is_made_again_longer_than_it_was_loses_no_job(fleet):
    send(fleet, JOBS[:10])
    worker = fleet.start("-X", "session.timeout.ms=60000")
    fleet.wait_until_done()
    worker.process.send_signal(signal.SIGSTOP)  # so that it sees the topic neither missing nor short
    fleet.admin.delete_topics([fleet.topic("jobs")])[fleet.topic("jobs")].result()
    wait_for(lambda: not fleet.partitions("jobs"))
    fleet.create("jobs", 1)
    send(fleet, JOBS[10:])
    worker.process.send_signal(signal.SIGCONT)
    assert worker.process.wait(60) == 1
    assert "made again" in worker.log()

    assert "work starts at its beginning" in work_until_done(fleet)
    check_answered(fleet, JOBS)


def test_jobs_that_were_deleted_unread_are_named_in_the_log(fleet):
    send(fleet, JOBS[:10])
    fleet.commit(2, "")
    [deletion] = fleet.admin.delete_records([TopicPartition(fleet.topic("jobs"), 0, 6)]).values()
    deletion.result()
    assert "offsets 2 to 5 were deleted before they were read" in work_until_done(fleet)
    check_answered(fleet, JOBS[6:10])
