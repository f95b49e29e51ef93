"""python hub_scripts/push_model.py CHECKPOINT user/name [--public] [--revision BRANCH] [--dry-run]"""

from aspect_fsl_cli import push

if __name__ == "__main__":
    push.main(push.model)
