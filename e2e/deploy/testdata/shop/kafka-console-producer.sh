#!/bin/bash
# Stands in for Kafka's script, called with --bootstrap-server ADDRESS --topic TOPIC.
exec kcat -P -b "$2" -t "$4"
