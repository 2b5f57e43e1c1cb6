import json

from tests.docs.manual import ROOT, blocks
from tests.support.command import Logpipe
from tests.support.servers import call


def test_the_template_for_more_shards_changes_nothing_else(server_url, index_prefix, tmp_path):
    (shown,) = blocks(ROOT / "docs/scaling.md", "http")
    request, _, body = shown.replace("logpipe", index_prefix).partition("\n")
    logpipe = Logpipe(tmp_path / "data", "--es", server_url, "--index-prefix", index_prefix)
    logpipe("setup")
    call(server_url, *request.split(), json.loads(body))
    logpipe("setup")
    logpipe("ingest", *(ROOT / "examples/north/condor" / name for name in ("EventLog", "condor_q-hold.txt")))

    (large,) = call(server_url, "GET", f"/{index_prefix}-htcondor.userlog-*").values()
    (usual,) = call(server_url, "GET", f"/{index_prefix}-htcondor.queue-*").values()
    ours, theirs = large["settings"]["index"], usual["settings"]["index"]
    different = {key for key in {*ours, *theirs} if ours.get(key) != theirs.get(key)}
    assert different - {"uuid", "provided_name", "creation_date"} == {"number_of_shards"}
    assert (ours["number_of_shards"], theirs["number_of_shards"], ours["auto_expand_replicas"]) == ("4", "1", "0-1")
    assert large["mappings"] == usual["mappings"]
