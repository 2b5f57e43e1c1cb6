# The image would turn variables such as ELASTICSEARCH_PASSWORD into arguments, which every user of the host can see.
# Kibana reads those below by itself.
server.host: 0.0.0.0
elasticsearch.hosts: ["https://elasticsearch:9200"]
elasticsearch.ssl.certificateAuthorities: [/ca/ca.crt]
elasticsearch.username: kibana_system
elasticsearch.password: ${KIBANA_PASSWORD}
xpack.encryptedSavedObjects.encryptionKey: ${KIBANA_ENCRYPTION_KEY}
xpack.security.encryptionKey: ${KIBANA_ENCRYPTION_KEY}
