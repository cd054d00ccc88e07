"""What would this policy do at each row?"""
