"""YARN's FairScheduler: what holds back each leaf queue, since when, and which queues have the resources."""
