"""Records of a job event log in JSON and in XML, laid out as HTCondor writes them."""

import json
from xml.sax.saxutils import escape


def as_json(ad):
    return json.dumps(ad, indent=2) + "\n"


def as_xml(ad, indent=""):
    lines = [f'{indent}    <a n="{name}">{_xml_value(value, indent)}</a>\n' for name, value in ad.items()]
    return f"<c>\n{''.join(lines)}{indent}</c>" + "\n" * (not indent)


def _xml_value(value, indent):
    if isinstance(value, dict):
        return as_xml(value, f"{indent}    ")
    if isinstance(value, bool):
        return f'<b v="{"ft"[value]}"/>'
    if isinstance(value, str):
        text = value.replace("\\", "\\\\").replace("\n", "\\n")
        text = "".join(chr(byte) if byte < 127 else f"\\{byte:03o}" for byte in text.encode())
        return f"<s>{escape(text)}</s>"
    return f"<i>{value}</i>" if isinstance(value, int) else f"<r>{value:.15E}</r>"


def event_ad(code, cluster=7, time="2026-03-10T09:10:00", **attributes):
    return {"Proc": 12, "MyType": "Event", "Cluster": cluster, "EventTime": time, "EventTypeNumber": code, **attributes}


def header_ad(ctime, id_, size, time):
    info = f"Global JobLog: ctime={ctime} id={id_} sequence=1 size={size} events=0 creator_name=<>"
    return {"Info": info.ljust(256), "MyType": "GenericEvent", "EventTime": time, "EventTypeNumber": 8}
