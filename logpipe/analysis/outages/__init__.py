"""Incidents: a CE that is down or failing, or a submit host that fails on many CEs; and the holds that each caused."""
