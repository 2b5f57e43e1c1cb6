"""What the person on shift is told while a real CE stops and starts."""

from tests.support.condor import condor_pool, soon
from tests.support.inbox import Inbox


def test_stopping_a_ce_sends_one_message_and_starting_it_one_more(logpipe, follow):
    def completed():
        return logpipe.count("event.action:terminate AND job.status:completed")

    with Inbox() as inbox, condor_pool("submit1", "ce01") as (submit, ce):
        with follow(submit, env={"LOGPIPE_ALERTS__NOTIFY": inbox.apprise_url}):
            submit.submit(to=ce)
            soon(completed)
            ce.stop()
            submit.submit(2, to=ce)
            soon(lambda: inbox.posts)
            ce.start()
            soon(lambda: completed() == 3 and len(inbox.posts) > 1)
        logpipe("correlate", "--notify", inbox.apprise_url)
        messages = inbox.take()
    assert [each["type"] for each in inbox.posts] == ["failure", "success"], messages
    assert f"CE {ce.name} is down" in messages[0] and "has recovered" in messages[1]
