"""The dashboards: defined once, rendered for Kibana and for OpenSearch Dashboards, and imported into either."""
